/* Waves on a drum, by leapfrog steps. Every hundredth is appended to a file, as raw doubles.
 *
 *   wave POINTS STEPS FILE [RUNS] */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef struct {
  int n;
  double courant2; /* the square of the Courant number */
  double *before, *now, *next;
} Drum;

static void strike(Drum *drum) {
  int n = drum->n;
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      double x = (double)i / (n - 1), y = (double)j / (n - 1);
      drum->before[i * n + j] = drum->now[i * n + j] = x * x * (1 - x) * y * (1 - y);
      drum->next[i * n + j] = 0;
    }
}

static void advance(Drum *drum) {
  int n = drum->n;
  double *before = drum->before, *now = drum->now, *next = drum->next;
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < n - 1; j++) {
      int at = i * n + j;
      double curvature = now[at - n] + now[at + n] + now[at - 1] + now[at + 1] - 4 * now[at];
      next[at] = 2 * now[at] - before[at] + drum->courant2 * curvature;
    }
  drum->before = now;
  drum->now = next;
  drum->next = before;
}

static void write_frame(const Drum *drum, FILE *file) {
  fwrite(drum->now, sizeof(double), (size_t)drum->n * drum->n, file);
}

static double seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

int main(int argc, char **argv) {
  if (argc < 4)
    return 2;
  int n = atoi(argv[1]), steps = atoi(argv[2]), runs = argc > 4 ? atoi(argv[4]) : 1;
  size_t bytes = sizeof(double) * n * n;
  Drum drum = {n, 0.25, malloc(bytes), malloc(bytes), malloc(bytes)};
  for (int run = 0; run < runs; run++) {
    FILE *file = fopen(argv[3], "wb");
    if (!file)
      return 1;
    strike(&drum);
    double start = seconds();
    for (int step = 1; step <= steps; step++) {
      advance(&drum);
      if (step % 100 == 0)
        write_frame(&drum, file);
    }
    printf("%d steps: centre %.17g\n", steps, drum.now[n / 2 * n + n / 2]);
    fclose(file);
    fprintf(stderr, "%.6f s\n", seconds() - start);
  }
  free(drum.before);
  free(drum.now);
  free(drum.next);
  return 0;
}
