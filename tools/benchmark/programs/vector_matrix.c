/* y = x A: each sum runs down a column. */
void vector_matrix(int n, double y[n], const double A[n][n], const double x[n]) {
  for (int j = 0; j < n; j++)
    y[j] = 0;
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      y[j] += x[i] * A[i][j];
}
