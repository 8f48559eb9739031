#include <stdio.h>

void smooth(int n, const double *from, double *to) {
#pragma omp parallel for
  for (int i = 1; i < n - 1; i++)
    to[i] = 0.25 * (from[i - 1] + from[i + 1]) + 0.5 * from[i];
}

void shift(int n, double *data) {
#pragma omp for
  for (int i = 0; i < n; i++)
    data[i] += 1;
}

void report(const double *data) { printf("%a %a\n", data[8], data[900]); }
