/* y = A x: each sum runs along a row. */
void matrix_vector(int n, double y[n], const double A[n][n], const double x[n]) {
  for (int i = 0; i < n; i++) {
    double sum = 0;
    for (int j = 0; j < n; j++)
      sum += A[i][j] * x[j];
    y[i] = sum;
  }
}
