/* Poisson's equation on a square grid, by conjugate gradients. The vectors include the boundary,
 * where they stay zero.
 *
 *   conjugate_gradients POINTS TOLERANCE [SOLVES] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

double dot(int n, const double *x, const double *y) {
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += x[i] * y[i];
  return sum;
}

void copy(int n, const double *x, double *y) {
  for (int i = 0; i < n; i++)
    y[i] = x[i];
}

/* y = a x + b y */
void combine(int n, double a, const double *x, double b, double *y) {
  for (int i = 0; i < n; i++)
    y[i] = a * x[i] + b * y[i];
}

/* y = A x, for the five-point Laplacian on an m by m grid */
void apply(int m, const double *x, double *y) {
  for (int i = 1; i < m - 1; i++)
    for (int j = 1; j < m - 1; j++)
      y[i * m + j] = 4 * x[i * m + j] - x[(i - 1) * m + j] - x[(i + 1) * m + j] -
                     x[i * m + j - 1] - x[i * m + j + 1];
}

/* `x` starts as zero. Answers the number of iterations. */
int solve(int m, const double *b, double *x, double tolerance) {
  int n = m * m, iteration = 0;
  double *r = malloc(n * sizeof *r), *p = malloc(n * sizeof *p), *q = calloc(n, sizeof *q);
  copy(n, b, r);
  copy(n, r, p);
  double rho = dot(n, r, r), first = rho;
  while (sqrt(rho / first) > tolerance) {
    apply(m, p, q);
    double alpha = rho / dot(n, p, q);
    combine(n, alpha, p, 1, x);
    combine(n, -alpha, q, 1, r);
    double previous = rho;
    rho = dot(n, r, r);
    combine(n, 1, r, rho / previous, p);
    if (++iteration % 100 == 0)
      printf("iteration %d: residual %.3g\n", iteration, sqrt(rho / first));
  }
  free(r);
  free(p);
  free(q);
  return iteration;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

int main(int argc, char **argv) {
  if (argc < 3)
    return 2;
  int m = atoi(argv[1]), solves = argc > 3 ? atoi(argv[3]) : 1;
  double tolerance = atof(argv[2]);
  for (int round = 0; round < solves; round++) {
    double *b = calloc(m * m, sizeof *b), *x = calloc(m * m, sizeof *x);
    b[m / 3 * m + m / 3] = 1;
    b[m / 2 * m + 2 * m / 3] = -1;
    double start = now();
    int iterations = solve(m, b, x, tolerance);
    double potential = x[m / 3 * m + m / 3];
    free(b);
    free(x);
    fprintf(stderr, "%.6f s\n", now() - start);
    printf("%d iterations: potential %.6g\n", iterations, potential);
  }
  return 0;
}
