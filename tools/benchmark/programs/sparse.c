/* The product of a matrix in compressed sparse rows and a vector. */
void sparse(int n, double *y, const int *row, const int *column, const double *a, const double *x) {
  for (int i = 0; i < n; i++) {
    double sum = 0;
    for (int k = row[i]; k < row[i + 1]; k++) sum += a[k] * x[column[k]];
    y[i] = sum;
  }
}
