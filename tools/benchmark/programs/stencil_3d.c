/* Seven-point smoothing between two volumes. Each step is two sweeps. */
#define AROUND(a) \
  (a[z - 1][y][x] + a[z + 1][y][x] + a[z][y - 1][x] + a[z][y + 1][x] + a[z][y][x - 1] + a[z][y][x + 1])

void stencil_3d(int steps, int n, double u[n][n][n], double v[n][n][n]) {
  for (int t = 0; t < steps; t++) {
    for (int z = 1; z < n - 1; z++)
      for (int y = 1; y < n - 1; y++)
        for (int x = 1; x < n - 1; x++)
          v[z][y][x] = 0.4 * u[z][y][x] + 0.1 * AROUND(u);
    for (int z = 1; z < n - 1; z++)
      for (int y = 1; y < n - 1; y++)
        for (int x = 1; x < n - 1; x++)
          u[z][y][x] = 0.4 * v[z][y][x] + 0.1 * AROUND(v);
  }
}
