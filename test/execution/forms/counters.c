// Ways to count.

#include <stddef.h>
#include <stdint.h>

#define MIN(x, y) ((x) < (y) ? (x) : (y))
#define MAX(x, y) ((x) > (y) ? (x) : (y))

void stride(int n, double *a, double *b) {
  for (int i = 1; i < n; i += 3) a[i] = b[i - 1] + 1;
}

void stride_by_parameter(int n, int m, double *a) {
  for (int i = 0; i < n; i++) a[i * m] *= 2;
}

void step_by_parameter(int n, int m, double *a) {
  for (int i = 0; i < n * m; i += m) a[i] *= 2;
}

void count_down(int n, double *a, double *b) {
  for (int i = n - 1; i >= 0; i--) a[i] = b[n - 1 - i];
}

void count_down_by_two(int n, double *a) {
  for (int i = n; i > 0; i -= 2) a[i] += i;
}

void post_decrement(size_t n, double *a, double *b) {
  while (n--) a[n] = 2 * b[n];
}

void unsigned_down(unsigned n, double *a) {
  for (unsigned i = n; i-- > 0;) a[i] += i;
}

void unsigned_nest(unsigned n, unsigned m, double *a, double *b) {
  for (unsigned i = 0; i < n; i++)
    for (unsigned j = 0; j < m; j++) a[i * m + j] = b[j * n + i];
}

void size_nest(size_t n, size_t m, double *a, double *b) {
  for (size_t i = 1; i + 1 < n; i++)
    for (size_t j = 1; j + 1 < m; j++) a[i * m + j] = b[(i - 1) * m + j] - b[i * m + j + 1];
}

void mixed_widths(size_t n, int m, double *a) {
  for (int i = 0; i < n; i++)
    for (long j = 0; j < m; j++) a[i * m + j] += i - j;
}

void narrow_counter(int n, double *a) {
  for (short i = 0; i < n; i++) a[i] += i;
}

void byte_counter(uint8_t n, double *a) {
  for (uint8_t i = 0; i < n; i++) a[i] += i;
}

void inclusive(int n, int m, double *a) {
  for (int i = -m; i <= n; i++) a[i + m] += i;
}

void not_equal(int n, double *a) {
  for (int i = 0; i != n; ++i) a[i] += 1;
}

void do_while(int n, double *a) {
  int i = 0;
  do a[i] += 1;
  while (++i < n);
}

void break_on_counter(int n, int m, double *a) {
  for (int i = 0;; i++) {
    if (i >= n) break;
    a[i] += 1;
    if (i == m) break;
  }
}

void two_counters(int n, double *a) {
  for (int i = 0, j = n - 1; i < j; i++, j--) {
    double t = a[i];
    a[i] = a[j];
    a[j] = t;
  }
}

void running_index(int n, int m, double *a, double *b) {
  int at = 0;
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) a[at++] = b[i] * b[j];
}

void pointer_to_end(int n, double *a, double *b) {
  for (double *end = a + n; a < end; a++) *a = *b++ * 2;
}

void pointer_not_equal(long n, double *a) {
  for (double *at = a; at != a + n; ++at) *at += 1;
}

void pointer_down(int n, double *a) {
  for (double *at = a + n; at > a;) *--at += 1;
}

void pointer_count(int n, double *a, double *b) {
  while (n-- > 0) *a++ += *b++;
}

void pointer_rows(int n, int m, double *a, double *b) {
  for (int i = 0; i < n; i++, a += m)
    for (double *at = a; at < a + m; at++) *at += b[i];
}

void pointer_through_rows(int n, int m, double *a, double *b) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) *a++ = b[i] + b[j];
}

void pointer_difference(int n, double *a, double *b) {
  for (double *at = a; at < a + n; at++) *at = b[at - a];
}

void triangle(int n, double *a, double *b) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j++) a[i * n + j] = b[j * n + i];
}

void upper_triangle(int n, double *a) {
  for (int i = 0; i < n; i++)
    for (int j = i + 1; j < n; j++) a[i * n + j] = a[j * n + i];
}

void band(int n, int m, double *a) {
  for (int i = 0; i < n; i++)
    for (int j = MAX(0, i - 2); j < MIN(m, i + 3); j++) a[i * m + j] += 1;
}

void two_bounds(int n, int m, double *a) {
  for (int i = 0; i < n && i < m; i++) a[i] += 1;
}

void tiled(int n, int m, double *a, double *b) {
  for (int ii = 0; ii < n; ii += 8)
    for (int jj = 0; jj < m; jj += 8)
      for (int i = ii; i < MIN(ii + 8, n); i++)
        for (int j = jj; j < MIN(jj + 8, m); j++) a[i * m + j] = b[j * n + i];
}

void half_bound(int n, double *a, double *b) {
  for (int i = 0; i < n / 2; i++) a[i] = b[2 * i] + b[2 * i + 1];
}

void bound_by_product(int n, int m, double *a) {
  for (int i = 0; i < n * m; i++) a[i] += 1;
}

int counter_afterwards(int n, double *a) {
  int i;
  for (i = 0; i + 3 < n; i += 4) a[i] += 1;
  return i;
}

void remainder_loop(int n, double *a) {
  int i = 0;
  for (; i + 1 < n; i += 2) a[i] += 1, a[i + 1] += 2;
  for (; i < n; i++) a[i] += 3;
}

void trailing_index(int n, double *a, double *b) {
  for (int i = 0, j = n - 1; i < n; j = i++) a[i] = b[i] - b[j];
}

void first_iteration_flag(int n, double *a, double *b) {
  _Bool is_first = 1;
  for (int i = 0; i < n; i++, is_first = 0) a[i] = is_first ? 0 : b[i - 1];
}

void toggled_plane(int n, int k, double *a) {
  int side = 0;
  for (int t = 0; t < k; t++, side = 1 - side)
    for (int i = 1; i < n; i++) a[(1 - side) * n + i] = a[side * n + i - 1] + a[side * n + i];
}

void step_of_any_size(int n, int k, double *a) {
  if (k > 0)
    for (int i = 1; i < n; i += k) a[i] *= 2;
}

void reverse_by_halves(int n, double *a) {
  for (int i = 0; i < n / 2; i++) {
    double t = a[i];
    a[i] = a[n - 1 - i];
    a[n - 1 - i] = t;
  }
}

void halved_image(int n, int m, double *a, double *b) {
  for (int i = 0; i < n / 2; i++)
    for (int j = 0; j < m / 2; j++) a[i * (m / 2) + j] = b[2 * i * m + 2 * j] + b[(2 * i + 1) * m + 2 * j + 1];
}

void constants_in_variables(int n, double *a) {
  int width = 12, part = width / 3;
  for (int i = 0; i < n; i++)
    for (int j = 0; j < part; j++) a[i * width + j] = a[i * width + j + part];
}
