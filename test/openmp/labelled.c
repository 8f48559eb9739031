/* The threads reach a cell on the device through a pointer that their own code has to load. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static double *cells;

int main(int count, char **arguments) {
  int n = atoi(arguments[1]);
  double *other = calloc(n, sizeof *other), seen[1] = {0};
  cells = calloc(n, sizeof *cells);
  for (int step = 0; step < 4; step++) {
#pragma omp parallel
    {
#pragma omp for
      for (int i = 0; i < n; i++)
        cells[i] += i;
#pragma omp for
      for (int i = 0; i < n; i++)
        other[i] += 1;
#pragma omp master
      if (cells[1] > 0) {
        seen[0] += cells[n - 1] + (omp_get_num_threads() < 1);
        fflush(stdout), srand(step);
      }
    }
  }
  printf("%g %g\n", seen[0], other[0]);
}
