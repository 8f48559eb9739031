/* C = A B, in the order that suits a CPU's cache. */
void product_ikj(double C[N][N], const double A[N][N], const double B[N][N]) {
  for (int i = 0; i < N; i++) {
    for (int j = 0; j < N; j++)
      C[i][j] = 0;
    for (int k = 0; k < N; k++)
      for (int j = 0; j < N; j++)
        C[i][j] += A[i][k] * B[k][j];
  }
}
