/* The time loop, and a parallel region, in another file than the loops. */
#include <stdio.h>
#include <stdlib.h>

void smooth(int n, const double *from, double *to);
void shift(int n, double *data);
void report(const double *data);

int main(int count, char **arguments) {
  int n = atoi(arguments[1]), steps = atoi(arguments[2]);
  double *a = calloc(n, sizeof *a), *b = calloc(n, sizeof *b);
  a[9] = 1;
  for (int step = 0; step < steps; step++) {
    smooth(n, a, b);
    smooth(n, b, a);
    shift(n, a);
  }
#pragma omp parallel
  {
#pragma omp for
    for (int i = 0; i < n; i++)
      b[i] += a[i];
#pragma omp master
    report(b);
  }
#pragma omp parallel
  shift(n, b);
  report(b);
}
