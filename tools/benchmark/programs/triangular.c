/* C = L B, where only the lower triangle of L is read. */
void triangular(int n, double C[n][n], const double L[n][n], const double B[n][n]) {
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < n; j++)
      C[i][j] = 0;
    for (int k = 0; k <= i; k++)
      for (int j = 0; j < n; j++)
        C[i][j] += L[i][k] * B[k][j];
  }
}
