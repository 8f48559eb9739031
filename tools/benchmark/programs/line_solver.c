/* Solves a tridiagonal system along each row, with -1 beside the diagonal d. x holds the right-hand
   sides and then the solutions; d is overwritten by its pivots. */
void line_solver(int lines, int n, double x[lines][n], double d[lines][n]) {
  for (int l = 0; l < lines; l++) {
    for (int i = 1; i < n; i++) {
      double factor = 1 / d[l][i - 1];
      d[l][i] -= factor;
      x[l][i] += factor * x[l][i - 1];
    }
    x[l][n - 1] /= d[l][n - 1];
    for (int i = n - 2; i >= 0; i--)
      x[l][i] = (x[l][i] + x[l][i + 1]) / d[l][i];
  }
}
