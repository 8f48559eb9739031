/* Each program runs the case that its first argument names, and prints a digest of the data. */
#include <dirent.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CELLS = 1 << 18 };

typedef struct {
  const char *name;
  double (*run)(int n, int m, double *a, double *b);
} Case;

#define CASE(name) {#name, name}

static unsigned long digest(const double *data) {
  unsigned long sum = 0, bits;
  for (int i = 0; i < CELLS; i++) {
    memcpy(&bits, data + i, sizeof bits);
    sum = (sum ^ sum >> 29) * 1000003 + bits;
  }
  return sum;
}

static int countThreads(void) {
  DIR *folder = opendir("/proc/self/task");
  int count = -2;
  while (readdir(folder))
    count++;
  closedir(folder);
  return count;
}

/* The data are small multiples of 1/4, so that a sum is exact in any order. */
static int runCase(const Case *cases, char **arguments) {
  double *a = (double *)malloc(CELLS * sizeof *a), *b = (double *)malloc(CELLS * sizeof *b);
  for (int i = 0; i < CELLS; i++) {
    a[i] = rand() % 64 / 4.0;
    b[i] = rand() % 64 / 4.0;
  }
  while (strcmp(cases->name, arguments[1]))
    cases++;
  double result = cases->run(atoi(arguments[2]), atoi(arguments[3]), a, b);
  printf("%a %lx %lx\n", result, digest(a), digest(b));
  fprintf(stderr, "%d\n", countThreads());
  return 0;
}
