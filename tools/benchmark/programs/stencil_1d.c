/* Diffusion along a rod, between two copies. Each step is two sweeps. */
void stencil_1d(int steps, int n, double u[n], double v[n]) {
  for (int t = 0; t < steps; t++) {
    for (int x = 1; x < n - 1; x++)
      v[x] = 0.5 * u[x] + 0.25 * (u[x - 1] + u[x + 1]);
    for (int x = 1; x < n - 1; x++)
      u[x] = 0.5 * v[x] + 0.25 * (v[x - 1] + v[x + 1]);
  }
}
