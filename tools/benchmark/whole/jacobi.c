/* Laplace's equation on a square plate with one hot edge, by Jacobi's method.
 *
 *   jacobi POINTS TOLERANCE [SOLVES] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Answers the buffer that holds the solution. */
static double *solve(int n, double *u, double *next, double tolerance, int *sweeps) {
  double change = INFINITY;
  int sweep = 0;
  while (change > tolerance) {
    change = 0;
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++) {
        next[i * n + j] = 0.25 * (u[(i - 1) * n + j] + u[(i + 1) * n + j] + u[i * n + j - 1] +
                                  u[i * n + j + 1]);
        change = fmax(change, fabs(next[i * n + j] - u[i * n + j]));
      }
    double *old = u;
    u = next;
    next = old;
    if (++sweep % 100 == 0)
      printf("sweep %d: change %.17g\n", sweep, change);
  }
  *sweeps = sweep;
  return u;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

int main(int argc, char **argv) {
  if (argc < 3)
    return 2;
  int n = atoi(argv[1]), solves = argc > 3 ? atoi(argv[3]) : 1;
  double tolerance = atof(argv[2]);
  double *u = malloc(sizeof(double) * n * n), *next = malloc(sizeof(double) * n * n);
  for (int round = 0; round < solves; round++) {
    for (int i = 0; i < n; i++)
      for (int j = 0; j < n; j++)
        u[i * n + j] = next[i * n + j] = i == 0 ? 100 : 0;
    int sweeps;
    double start = now(), *solution = solve(n, u, next, tolerance, &sweeps), heat = 0;
    for (int i = 0; i < n * n; i++)
      heat += solution[i];
    fprintf(stderr, "%.6f s\n", now() - start);
    printf("%d sweeps: heat %.17g\n", sweeps, heat);
  }
  free(u);
  free(next);
  return 0;
}
