/* Code whose results show its threads, and which must therefore keep them. */
#include "harness.h"

static void add(int n, double *a, const double *b) {
#pragma omp for schedule(static)
  for (int i = 0; i < n; i++)
    a[i] += b[i];
}

static double by_thread_number(int n, int m, double *a, double *b) {
#pragma omp parallel for schedule(static)
  for (int i = 0; i < n; i++)
    a[i] = omp_get_thread_num();
  return 0;
}

static double counts_threads(int n, int m, double *a, double *b) {
  int count = 0;
#pragma omp parallel
  {
    add(n, a, b);
#pragma omp atomic
    count++;
  }
  return count;
}

static double own_partial_sums(int n, int m, double *a, double *b) {
  double total = 0;
#pragma omp parallel
  {
    double own = 1;
#pragma omp for
    for (int i = 0; i < n; i++)
      own += a[i];
#pragma omp critical
    total += own;
  }
  return total;
}

/* Two static loops of one length give each thread the same iterations. */
static double carries_private_array(int n, int m, double *a, double *b) {
#pragma omp parallel
  {
    double kept[1000];
#pragma omp for schedule(static)
    for (int i = 0; i < n; i++)
      kept[i] = b[i];
#pragma omp for schedule(static)
    for (int i = 0; i < n; i++)
      a[i] = kept[i];
  }
  return 0;
}

static double master_is_marked(int n, int m, double *a, double *b) {
#pragma omp parallel
  {
    int is_master = 0;
#pragma omp master
    is_master = 1;
#pragma omp for schedule(static)
    for (int i = 0; i < n; i++)
      a[i] = is_master;
  }
  return 0;
}

static void fill(int n, double *a, double *scratch) {
#pragma omp for
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < 8; j++)
      scratch[j] = a[i] + j;
    a[i] = scratch[i % 8];
  }
}

static double lends_private_array(int n, int m, double *a, double *b) {
#pragma omp parallel
  {
    double scratch[8];
    fill(n, a, scratch);
  }
  return 0;
}

static double offset;
#pragma omp threadprivate(offset)

static double thread_private(int n, int m, double *a, double *b) {
#pragma omp parallel
  offset = omp_get_thread_num();
#pragma omp parallel for schedule(static)
  for (int i = 0; i < n; i++)
    a[i] += offset;
  return 0;
}

static double tasks(int n, int m, double *a, double *b) {
#pragma omp parallel
  {
#pragma omp single
    {
#pragma omp task
      b[0] = omp_get_num_threads();
    }
    add(n, a, b);
  }
  return 0;
}

static double locks(int n, int m, double *a, double *b) {
  omp_lock_t lock;
  omp_init_lock(&lock);
#pragma omp parallel for
  for (int i = 0; i < n; i++) {
    omp_set_lock(&lock);
    b[0] += a[i];
    omp_unset_lock(&lock);
  }
  return 0;
}

static double in_order(int n, int m, double *a, double *b) {
#pragma omp parallel for ordered schedule(static, 1)
  for (int i = 1; i < n; i++) {
#pragma omp ordered
    a[i] = a[i - 1] / 2 + omp_get_thread_num();
  }
  return 0;
}

static double master_waits(int n, int m, double *a, double *b) {
  _Atomic int done = 0;
#pragma omp parallel
  {
#pragma omp master
    while (done < n)
      continue;
#pragma omp for schedule(dynamic)
    for (int i = 0; i < n; i++)
      done++;
    add(n, a, b);
  }
  return done;
}

__attribute__((noinline)) static void scale(int n, double *a) {
#pragma omp parallel for
  for (int i = 0; i < n; i++)
    a[i] *= 2;
}

static double nested(int n, int m, double *a, double *b) {
#pragma omp parallel
  scale(n, a + n * omp_get_thread_num());
  return 0;
}

int main(int count, char **arguments) {
  static const Case cases[] = {
      CASE(by_thread_number), CASE(counts_threads),      CASE(own_partial_sums),
      CASE(master_is_marked), CASE(lends_private_array), CASE(carries_private_array),
      CASE(thread_private),   CASE(tasks),               CASE(locks),
      CASE(in_order),         CASE(master_waits),        CASE(nested)};
  return runCase(cases, arguments);
}
