/* Many small products. */
void batched(int count, int n, double C[count][n][n], const double A[count][n][n],
             const double B[count][n][n]) {
  for (int b = 0; b < count; b++)
    for (int i = 0; i < n; i++)
      for (int j = 0; j < n; j++) {
        double sum = 0;
        for (int k = 0; k < n; k++)
          sum += A[b][i][k] * B[b][k][j];
        C[b][i][j] = sum;
      }
}
