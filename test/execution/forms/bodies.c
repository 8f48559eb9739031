// What loop bodies do.

#include <assert.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

void product(int n, int m, int k, double *a, double *b, double *c) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++)
      for (int l = 0; l < k; l++) c[i * m + j] += a[i * k + l] * b[l * m + j];
}

void product_restrict(int n, int m, int k, double *restrict a, double *restrict b, double *restrict c) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++)
      for (int l = 0; l < k; l++) c[i * m + j] += a[i * k + l] * b[l * m + j];
}

void product_from_zero(int n, int m, int k, double *restrict a, double *restrict b, double *restrict c) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) {
      c[i * m + j] = 0;
      for (int l = 0; l < k; l++) c[i * m + j] += a[i * k + l] * b[l * m + j];
    }
}

void product_by_rows(int n, int m, int k, double *restrict a, double *restrict b, double *restrict c) {
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < m; j++) c[i * m + j] = 0;
    for (int l = 0; l < k; l++)
      for (int j = 0; j < m; j++) c[i * m + j] += a[i * k + l] * b[l * m + j];
  }
}

void product_in_a_scalar(int n, int m, int k, double *a, double *b, double *c) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) {
      double sum = 0;
      for (int l = 0; l < k; l++) sum += a[i * k + l] * b[l * m + j];
      c[i * m + j] = sum;
    }
}

void stencil_restrict(int n, int m, double *restrict a, double *restrict b) {
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < m - 1; j++)
      a[i * m + j] = b[i * m + j - 1] + b[i * m + j] + b[i * m + j + 1] + b[(i + 1) * m + j];
}

void stencil_line(long n, double *restrict a, double *restrict b) {
  for (long i = 2; i < n - 2; i++) a[i] = b[i - 2] + b[i - 1] + b[i] + b[i + 1] + b[i + 2];
}

void previous_in_a_scalar(int n, double *a, double *b) {
  double previous = b[0];
  for (int i = 1; i < n; i++) {
    double current = b[i];
    a[i] = current - previous;
    previous = current;
  }
}

void scan_rows(int n, int m, double *restrict a) {
  for (int i = 0; i < n; i++)
    for (int j = 1; j < m; j++) a[i * m + j] += a[i * m + j - 1];
}

void window(int n, int m, double *a, double *b) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) {
      double sum = 0;
      int count = 0;
      for (int y = i - 1; y <= i + 1; y++)
        for (int x = j - 1; x <= j + 1; x++)
          if (y >= 0 && y < n && x >= 0 && x < m) sum += b[y * m + x], count++;
      a[i * m + j] = sum / count;
    }
}

void borders(int n, int m, double *a, double *b) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) {
      if (i == 0 || j == 0 || i == n - 1 || j == m - 1) {
        a[i * m + j] = 0;
        continue;
      }
      a[i * m + j] = b[(i - 1) * m + j - 1] + b[(i + 1) * m + j + 1];
    }
}

void checkerboard(int n, int m, double *a) {
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < m - 1; j++)
      if ((i + j) % 2 == 0) a[i * m + j] = a[i * m + j - 1] + a[(i + 1) * m + j];
}

void remainders(int n, int m, int *p) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) {
      p[i * m + j] = i * j % 7 + 1;
      if ((i + j) % 13 == 0 || (i + j) % 7 == 0 || (i + j) % 11 == 0) p[i * m + j] = 999;
    }
}

void branches(int n, double *a, double *b) {
  for (int i = 0; i < n; i++)
    if (b[i] > 0.5) a[i] = 1;
    else if (b[i] > 0 && a[i] < 0) a[i] *= b[i];
    else if (b[i] < -0.5 || a[i] > 0.5) a[i] = -a[i];
}

void cases(int n, double *a, int *p) {
  for (int i = 0; i < n; i++) switch (p[i] & 7) {
      case 0: a[i] = 1; break;
      case 1: a[i] += 2; // falls through
      case 2: case 5: a[i] *= 3; break;
      case 3: continue;
      default: a[i] = -a[i];
    }
}

void cases_as_table(int n, int *p, int *q) {
  for (int i = 0; i < n; i++) switch (q[i] % 6) {
      case 0: p[i] = 11; break;
      case 1: p[i] = 7; break;
      case 2: p[i] = 19; break;
      case 3: p[i] = 2; break;
      default: p[i] = -1;
    }
}

void flag_outside(int n, int m, double *a, double *b) {
  bool adds = m > 5;
  for (int i = 0; i < n; i++)
    if (adds) a[i] += b[i];
    else a[i] = b[i] * 2;
}

void optional_array(int n, double *a, double *b) {
  for (int i = 0; i < n; i++) a[i] += b ? b[i] : 1;
}

void loop_under_data(int n, int m, double *a, double *b) {
  for (int i = 0; i < n; i++)
    if (b[i] > 0)
      for (int j = 0; j < m; j++) a[i * m + j] /= b[i];
}

void row_maximum(int n, int m, double *a, double *b, int *p) {
  for (int i = 0; i < n; i++) {
    double best = b[i * m];
    int where = 0;
    for (int j = 1; j < m; j++)
      if (b[i * m + j] > best) best = b[i * m + j], where = j;
    a[i] = best, p[i] = where;
  }
}

static double square(double x) { return x * x; }
static int at(int m, int i, int j) { return i * m + j; }
static double dot(int n, const double *a, const double *b) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += a[i] * b[i];
  return sum;
}
static void swap(double *a, double *b) { double t = *a; *a = *b, *b = t; }

void helpers(int n, int m, double *a, double *b) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) a[at(n, i, j)] = square(dot(m, b + at(m, i, 0), b + at(m, j, 0)));
}

void transpose_in_place(int n, double *a) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < i; j++) swap(&a[i * n + j], &a[j * n + i]);
}

void exact_math(int n, double *a, double *b, float *f) {
  for (int i = 0; i < n; i++) {
    a[i] = sqrt(fabs(b[i])) + floor(4 * b[i]) + fmax(b[i], 0.25) + copysign(1, b[i]);
    f[i] = sqrtf(fabsf(f[i])) + ceilf(f[i]);
  }
}

void root_of_data(int n, double *a, double *b) {
  for (int i = 0; i < n; i++) a[i] = sqrt(b[i] + 1);
}

void rounding(int n, int *p, double *b) {
  for (int i = 0; i < n; i++) p[i] = lround(9 * b[i]) + lrint(7 * b[i]) + (int)(5 * b[i]);
}

void classify(int n, int *p, double *b) {
  for (int i = 0; i < n; i++)
    p[i] = !!isnan(b[i]) + 2 * !!isinf(1 / (b[i] - b[3])) + 4 * !!signbit(b[i]) + 8 * !!isfinite(b[i]);
}

void whole_powers(int n, double *a) {
  for (int i = 0; i < n; i++) a[i] = __builtin_powi(a[i], 5) + __builtin_powi(a[i], -2) + pow(a[i], 2);
}

void bits(int n, unsigned *p, int *q) {
  for (int i = 0; i < n; i++) {
    unsigned x = p[i] * 2654435761u;
    p[i] = (x << 5 | x >> 27) ^ __builtin_popcount(x) ^ __builtin_clz(x | 1) ^ abs(q[i]);
    q[i] = (q[i] > 3) - (q[i] < 3);
  }
}

void saturate(int n, uint8_t *u, int *p) {
  for (int i = 0; i < n; i++) {
    int sum = u[i] + p[i];
    u[i] = sum > 255 ? 255 : sum < 0 ? 0 : sum;
  }
}

void overflow_flags(int n, int *p, int *q) {
  for (int i = 0; i < n; i++) {
    int r;
    unsigned s;
    long t;
    p[i] = __builtin_mul_overflow(q[i], 1 << 26, &r) ? -1 : r;
    p[i] ^= __builtin_uadd_overflow(q[i], 50, &s) + 2 * __builtin_ssubl_overflow(q[i], INT64_MAX, &t);
  }
}

void overflow_traps(int n, int m, double *a) {
  for (int i = 0; i < n; i++) {
    int cell;
    if (__builtin_add_overflow(i, m, &cell)) abort();
    a[cell] += 1;
  }
}

void asserts(int n, int m, double *a) {
  for (int i = 0; i < n; i++) {
    assert(i + m < 1000);
    a[i + m] += 1;
  }
}

void hints(int n, double *a) {
  a = __builtin_assume_aligned(a, 8);
  for (int i = 0; i < n; i++) {
    __builtin_assume(n < 10000);
    __builtin_prefetch(a + i + 8);
    if (__builtin_expect(a[i] > 0, 1)) a[i] = 0;
  }
}

void scratch_array(int n, double *a, double *b) {
  for (int i = 0; i < n; i++) {
    double t[4] = {0};
    for (int j = 0; j < 4; j++) t[j] += b[i + j];
    for (int j = 0; j < 4; j++) a[i] += t[3 - j] * j;
  }
}

void constant_array(int n, double *a, double *b) {
  for (int i = 0; i < n; i++) {
    double taps[3] = {0.25, 0.5, 0.125};
    for (int j = 0; j < 3; j++) a[i] += taps[j] * b[i + j];
  }
}

void complex_sum(int n, double _Complex *a, double _Complex *b, double x) {
  for (int i = 0; i < n; i++) a[i] += x * b[i];
}

double last_value(int n, double *a, double x) {
  for (int i = 0; i < n; i++) a[i] = x = a[i] * 2;
  return x;
}

void early_return(int n, int m, double *a) {
  if (n < 2) return;
  for (int i = 0; i < n; i++) a[i] += 1;
  if (m < 2) return;
  for (int i = 0; i < m; i++) a[i] *= 2;
}

static inline __attribute__((always_inline)) double twice(double x) { return x + x; }

void forced_helper(int n, double *a) {
  for (int i = 0; i < n; i++) a[i] = twice(a[i]);
}
