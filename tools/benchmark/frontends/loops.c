void product(int n, double c[n][n], const double a[n][n], const double b[n][n]) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      double sum = 0;
      for (int k = 0; k < n; k++)
        sum += a[i][k] * b[k][j];
      c[i][j] = sum;
    }
}

static inline void sweep(int n, double b[n][n], const double a[n][n]) {
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < n - 1; j++)
      b[i][j] = 0.2 * (a[i][j] + a[i - 1][j] + a[i + 1][j] + a[i][j - 1] + a[i][j + 1]);
}

void stencil(int n, int steps, double u[n][n], double v[n][n]) {
  for (int t = 0; t < steps; t++) {
    sweep(n, v, u);
    sweep(n, u, v);
  }
}
