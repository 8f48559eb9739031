/* A dot product, which must round as this loop does. */
void dot(int n, double result[1], const double x[n], const double y[n]) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += x[i] * y[i];
  result[0] = sum;
}
