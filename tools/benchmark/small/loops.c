/* Small loops, reached in each of the ways that put a different test in front of them. */
#define APART __attribute__((noinline))

static _Alignas(64) double a[64 * 64 + 40], x[256 + 72], y[256];

APART void axpy(int n, const double *from, double *to) {
  for (int i = 0; i < n; i++)
    to[i] += 0.25 * from[i];
}

APART void fixed(const double *from, double *to) {
  for (int i = 0; i < 64; i++)
    to[i] += 0.25 * from[i];
}

APART void product(int m, int n, const double *matrix, const double *from, double *to) {
  for (int i = 0; i < m; i++) {
    double sum = 0;
    for (int j = 0; j < n; j++)
      sum += matrix[i * n + j] * from[j];
    to[i] = sum;
  }
}

/* Read through `volatile`, these are like functions of another file. */
static void (*volatile far_axpy)(int, const double *, double *) = axpy;
static void (*volatile far_fixed)(const double *, double *) = fixed;
static void (*volatile far_product)(int, int, const double *, const double *, double *) = product;

void call(long times, int n) {
  while (times--)
    far_axpy(n, x, y);
}

void constant(long times, int n) {
  while (times--)
    far_fixed(x, y);
}

void nest(long times, int n) {
  while (times--)
    far_product(n, n, a, x, y);
}

void helper(long times, int n) {
  while (times--)
    axpy(n, x, y);
}

void inner(long times, int n) {
  while (times-- && y[0] > -1)
    for (int i = 0; i < n; i++)
      y[i] += 0.25 * x[i];
}
