#include <math.h>

/* A = L L', one column of L after another. Only the lower triangles are used. */
void factorisation(int n, double L[n][n], const double A[n][n]) {
  for (int j = 0; j < n; j++) {
    double pivot = A[j][j];
    for (int k = 0; k < j; k++)
      pivot -= L[j][k] * L[j][k];
    L[j][j] = sqrt(pivot);
    for (int i = j + 1; i < n; i++) {
      double rest = A[i][j];
      for (int k = 0; k < j; k++)
        rest -= L[i][k] * L[j][k];
      L[i][j] = rest / L[j][j];
    }
  }
}
