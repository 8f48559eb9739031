/* Five-point smoothing between two grids. Each step is two sweeps. */
void stencil_2d(int steps, int n, double u[n][n], double v[n][n]) {
  for (int t = 0; t < steps; t++) {
    for (int y = 1; y < n - 1; y++)
      for (int x = 1; x < n - 1; x++)
        v[y][x] = (u[y - 1][x] + u[y][x - 1] + u[y][x] + u[y][x + 1] + u[y + 1][x]) * 0.2;
    for (int y = 1; y < n - 1; y++)
      for (int x = 1; x < n - 1; x++)
        u[y][x] = (v[y - 1][x] + v[y][x - 1] + v[y][x] + v[y][x + 1] + v[y + 1][x]) * 0.2;
  }
}
