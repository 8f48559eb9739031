// Reads at subscripts that are not affine, but whose range is known.

#include <stdint.h>
#include <stdlib.h>

static int clamp(int x, int low, int high) { return x < low ? low : x > high ? high : x; }

void periodic(int n, double *a, double *b) {
  for (int i = 0; i < n; i++) a[i] = b[(i + 1) % n] - b[(i + n - 1) % n];
}

void table_by_byte(int n, double *a, double *b, uint8_t *u) {
  for (int i = 0; i < n; i++) a[i] = b[u[i]];
}

void table_by_mask(int n, double *a, double *b, int *p) {
  for (int i = 0; i < n; i++) a[i] = b[p[i] & 63] + b[(unsigned)p[i] % 10] + b[(unsigned)p[i] >> 28];
}

void table_by_clamp(int n, double *a, double *b, int *p) {
  for (int i = 0; i < n; i++) a[i] = b[clamp(p[i], 0, 20)];
}

void table_for_each_row(int n, int m, double *a, double *b, int *p) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) a[i * m + j] = b[i * 16 + (p[j] & 15)];
}

void table_after_a_test(int n, int m, double *a, double *b, int *p) {
  for (int i = 0; i < n; i++)
    if (p[i] >= 0 && p[i] < m) a[i] = b[p[i]];
}

void periodic_rows(int n, int m, double *a, double *b) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) a[i * m + j] = b[(i + 1) % n * m + j] + b[i * m + (j + m - 1) % m];
}

void flat_index_taken_apart(int n, int m, double *a, double *b) {
  for (int at = 0; at < n * m; at++) a[at] = b[at % m] + at / m;
}

void table_from_malloc(int n, int m, double *a) {
  double *table = malloc((m + 1) * sizeof *table);
  for (int i = 0; i <= m; i++) table[i] = i * 0.5;
  __asm__ volatile("" ::"r"(table) : "memory");
  for (int i = 0; i < n; i++) a[i] = table[(int)(m * a[i] * a[i])];
  free(table);
}
