/* C = A B, on rectangular arrays, a row at a time. */
void product_large(int m, int n, int k, double C[m][n], const double A[m][k],
                   const double B[k][n]) {
  for (int i = 0; i < m; i++) {
    for (int j = 0; j < n; j++)
      C[i][j] = 0;
    for (int p = 0; p < k; p++)
      for (int j = 0; j < n; j++)
        C[i][j] += A[i][p] * B[p][j];
  }
}
