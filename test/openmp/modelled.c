/* Directives whose loops are offloaded whole. */
#include "harness.h"

static double plain_for(int n, int m, double *a, double *b) {
#pragma omp parallel for
  for (int i = 0; i < n * m; i++)
    a[i] += 2 * b[i];
  return 0;
}

static double collapsed(int n, int m, double *a, double *b) {
#pragma omp parallel for collapse(3)
  for (int v = 0; v < 3; v++)
    for (int i = 1; i < n - 1; i++)
      for (int j = m - 1; j >= 2; j--)
        a[(v * n + i) * m + j] = b[(v * n + i - 1) * m + j - 2] + v;
  return 0;
}

/* A product of two negative sizes is a positive bound, but no nest. */
static double flat_with_division(int n, int m, double *a, double *b) {
#pragma omp parallel for
  for (int k = 0; k < n * m; k++)
    a[k] = b[k] + k / m + 2 * (k % m);
  return 0;
}

static double reductions(int n, int m, double *a, double *b) {
  double sum = 1, most = -1;
  long count = 0;
#pragma omp parallel for collapse(2) reduction(+ : sum, count) reduction(max : most)
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) {
      sum += a[i * m + j] * b[j];
      count += a[i * m + j] > 3;
      most = b[i * m + j] > most ? b[i * m + j] : most;
    }
  return sum + count + most;
}

static double region_reduction(int n, int m, double *a, double *b) {
  double sum = 0;
#pragma omp parallel reduction(+ : sum)
  {
#pragma omp for schedule(dynamic, 7)
    for (int i = 0; i < n * m; i++)
      sum += a[i];
  }
  return sum;
}

static double chunks(int n, int m, double *a, double *b) {
  long sum = 0;
#pragma omp parallel
  {
#pragma omp for schedule(static, 3) reduction(+ : sum)
    for (int i = 0; i < n * m; i++)
      sum += (long)a[i];
#pragma omp for schedule(guided) nowait
    for (long i = 0; i < n * m; i += 2)
      b[i] = a[i] + sum;
  }
  return sum;
}

static double privates(int n, int m, double *a, double *b) {
  double scale = m, last = -1, weights[4] = {1, 2, 3, 4}, row[4];
  int j;
#pragma omp parallel for private(j, row) firstprivate(scale, weights) lastprivate(last)
  for (int i = 0; i < n; i++) {
    for (j = 0; j < 4; j++)
      row[j] = b[i + j] * weights[j];
    a[i] = last = scale * (row[0] + row[3]) - row[1] * row[2];
  }
  return n > 0 ? last : 0;
}

static double own_buffer(int n, int m, double *a, double *b) {
#pragma omp parallel
  {
    double *row = malloc((m > 0 ? m : 1) * sizeof *row);
#pragma omp for
    for (int i = 0; i < n; i++) {
      for (int j = 0; j < m; j++)
        row[j] = 2 * b[i * m + j];
      for (int j = 1; j < m; j++)
        a[i * m + j] = row[j] - row[j - 1];
    }
    free(row);
  }
  return 0;
}

static double clauses(int n, int m, double *a, double *b) {
#pragma omp parallel for num_threads(5) if (n > 40) proc_bind(close)
  for (int i = 0; i < n * m; i++)
    a[i] -= b[i];
  return 0;
}

/* Only the size of the block bounds the lookup. */
static double lookup(int n, int m, double *a, double *b) {
  double *table = calloc(64, sizeof *table);
  table[3] = m;
#pragma omp parallel for
  for (int i = 0; i < n; i++)
    a[i] = table[(int)b[i]];
  free(table);
  return 0;
}

static void smooth(int n, const double *from, double *to) {
#pragma omp for
  for (int i = 1; i < n - 1; i++)
    to[i] = 0.25 * (from[i - 1] + from[i + 1]) + 0.5 * from[i];
}

static double orphan_alone(int n, int m, double *a, double *b) {
  smooth(n * m, a, b);
  return 0;
}

/* These take `m` steps. */

static double steps_around(int n, int m, double *a, double *b) {
  for (int step = 0; step < m; step++) {
    omp_set_num_threads(3);
#pragma omp parallel for
    for (int i = 1; i < n - 1; i++)
      b[i] = 0.5 * (a[i - 1] + a[i + 1]);
#pragma omp parallel for
    for (int i = 1; i < n - 1; i++)
      a[i] = b[i] + step;
  }
  return 0;
}

static int is_timed;

static double steps_inside(int n, int m, double *a, double *b) {
  static long count;
  double total = 0, turns = 0;
  is_timed = n < 0;
#pragma omp parallel
  {
    double *from = a, *to = b;
    for (int step = 0; step < m; step++) {
#pragma omp master
      if (is_timed)
        system("true");
      smooth(n, from, to);
      if (is_timed && omp_get_thread_num() == 0)
        system("true");
      if (omp_get_thread_num() == 0)
        turns += omp_get_num_threads() == omp_get_max_threads();
#pragma omp single
      count = 0;
#pragma omp for reduction(+ : count)
      for (int i = 0; i < n; i++)
        count += to[i] > 8;
#pragma omp single
      total += count;
      double *old = from;
      from = to;
      to = old;
    }
  }
  return total + turns;
}

/* The threads of the middle loops must see what kernels wrote, and the other way round. */
static double steps_with_threads(int n, int m, double *a, double *b) {
  int team = 0;
#pragma omp parallel
  for (int step = 0; step < m; step++) {
    smooth(n, a, b);
#pragma omp for
    for (int i = 0; i < 40; i++)
      b[7 * i] += b[7 * i + 1];
#pragma omp for
    for (int i = 0; i < n; i++)
      if (i % 100 == 0)
        b[i] += atoi("3") + (omp_get_thread_num() < 0);
#pragma omp master
    team = omp_get_num_threads();
    smooth(n, b, a);
  }
  return team == omp_get_max_threads();
}

/* The small loop adds to a cell that a kernel has written. */
static double steps_into_cell(int n, int m, double *a, double *b) {
  for (int step = 0; step < m; step++) {
#pragma omp parallel for
    for (int i = 0; i < n; i++)
      a[i] += 1;
#pragma omp parallel for reduction(+ : a[5 : 1])
    for (int i = 0; i < n / 1000; i++)
      a[5] += b[i];
  }
  return 0;
}

int main(int count, char **arguments) {
  static const Case cases[] = {
      CASE(plain_for),    CASE(collapsed),          CASE(flat_with_division),
      CASE(reductions),   CASE(region_reduction),   CASE(chunks),
      CASE(privates),     CASE(own_buffer),         CASE(clauses),
      CASE(lookup),       CASE(orphan_alone),       CASE(steps_around),
      CASE(steps_inside), CASE(steps_with_threads), CASE(steps_into_cell)};
  return runCase(cases, arguments);
}
