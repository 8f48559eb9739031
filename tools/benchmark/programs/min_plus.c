/* Shortens each distance in D by the best route with one leg in A and one in B. */
void min_plus(int n, float D[n][n], const float A[n][n], const float B[n][n]) {
  for (int i = 0; i < n; i++)
    for (int k = 0; k < n; k++)
      for (int j = 0; j < n; j++) {
        float route = A[i][k] + B[k][j];
        D[i][j] = route < D[i][j] ? route : D[i][j];
      }
}
