// Ways to address memory.

#include <stdint.h>
#include <string.h>

void divide(int n, double *a, double *b) {
  for (int i = 0; i < n; i++) a[i] = b[i / 3] + b[i % 5];
}

void divide_negative(int n, double *a, double *b) {
  for (int i = -n; i < n; i++) a[i + n] = b[n + i / 4] + b[8 + i % 7];
}

void shifts_and_masks(int n, double *a, double *b) {
  for (int i = 0; i < n; i++) a[(i << 1) | 1] = b[i >> 2] + b[i & 7] + b[i ^ 1] + b[i & ~3];
}

void row_and_column(int n, double *a, double *b) {
  for (int i = 0; i < 10 * n; i++) a[(i % 10) * n + i / 10] = b[i];
}

void periodic_by_test(int n, double *a, double *b) {
  for (int i = 0; i < n; i++) a[i] = b[i == n - 1 ? 0 : i + 1] - b[i ? i - 1 : n - 1];
}

static int clamp(int x, int low, int high) { return x < low ? low : x > high ? high : x; }

void clamped(int n, int m, double *a, double *b) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++)
      a[i * m + j] = b[clamp(i - 1, 0, n - 1) * m + j] + b[i * m + clamp(j + 1, 0, m - 1)];
}

void variable_length(int n, int m, double a[n][m], double b[n][m]) {
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < m - 1; j++) a[i][j] = b[i - 1][j] + b[i + 1][j] + b[i][j - 1] + b[i][j + 1];
}

void three_dimensions(int n, int m, int k, double *a, double *b) {
  for (int i = 0; i < k; i++)
    for (int j = 0; j < n; j++)
      for (int l = 0; l < m; l++) a[(i * n + j) * m + l] = b[(l * n + j) * k + i];
}

void padded_rows(int n, int m, double *a, double *b) {
  for (int i = 1; i <= n; i++)
    for (int j = 1; j <= m; j++) a[i * (m + 2) + j] = b[(i - 1) * (m + 2) + j] + b[i * (m + 2) + j + 1];
}

void diagonal(int n, double *a) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) a[i * n + j] = 0;
  for (int i = 0; i < n; i++) a[i * n + i] = 1;
}

void channels(int n, int m, uint8_t *u, float *f) {
  for (int y = 0; y < n; y++)
    for (int x = 0; x < m; x++)
      for (int c = 0; c < 3; c++) f[(c * n + y) * m + x] = u[(y * m + x) * 3 + c] / 255.0f;
}

void flat_then_rows(int n, int m, double *a, double *b) {
  for (int i = 0; i < n * m; i++) a[i] = 1;
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) a[i * m + j] += b[i] * j;
}

void flat_in_time_loop(int n, int m, int k, double *a, double *b) {
  for (int t = 0; t < k; t++) {
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < m - 1; j++) b[i * m + j] = a[(i - 1) * m + j] + a[i * m + j + 1];
    for (int i = 0; i < n * m; i++) a[i] = b[i] / 2;
  }
}

void memset_then_rows(int n, int m, double *a, double *b) {
  for (int t = 0; t < 2; t++) {
    memset(a, 0, sizeof(double) * n * m);
    for (int i = 0; i < n; i++)
      for (int j = 0; j < m; j++) a[i * m + j] += b[i] * j + t;
  }
}

void memcpy_in_time_loop(int n, int m, int k, double *a, double *b) {
  for (int t = 0; t < k; t++) {
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < m - 1; j++) b[i * m + j] = a[(i + 1) * m + j] + a[i * m + j - 1];
    memcpy(a, b, n * m * sizeof *a);
  }
}

void memcpy_rows(int n, int m, double *a, double *b) {
  for (int i = 0; i < n; i++) memcpy(a + i * m, b + (n - 1 - i) * m, m * sizeof *a);
}

void memset_rows(int n, int m, int *p) {
  for (int i = 0; i < n; i++) memset(p + i * (m + 1), i, m * sizeof *p);
}

void shift_rows(int n, int m, double *restrict a) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m - 1; j++) a[i * m + j] = a[i * m + j + 1];
}

struct point { double x, y; float mass; int id; };

void fields(int n, struct point *a, double x) {
  for (int i = 0; i < n; i++) {
    a[i].x += x * a[i].y;
    a[i].id = i;
  }
}

void whole_structs(int n, struct point *a, struct point *b) {
  for (int i = 0; i < n; i++) a[i] = b[n - 1 - i];
}

void struct_in_a_variable(int n, struct point *a, struct point *b) {
  for (int i = 0; i < n; i++) {
    struct point t = b[i];
    t.x *= 2;
    a[i] = t;
  }
}

struct list { int count; int items[500]; };

void bound_beside_array(int n, struct list *p) {
  p->count = n;
  __asm__ volatile("" ::: "memory");
  for (int i = 0; i < p->count; i++) p->items[i] += i;
}

struct matrix { int rows, columns; double *cells; };

__attribute__((noinline)) void scale_matrix(struct matrix *matrix, const double *by) {
  for (int i = 0; i < matrix->rows; i++)
    for (int j = 0; j < matrix->columns; j++) matrix->cells[i * matrix->columns + j] *= *by;
}

void descriptor(int n, int m, double *a, double x) { scale_matrix(&(struct matrix){n, m, a}, &x); }

int global_rows, global_columns, *global_cells;

__attribute__((noinline)) void number_cells(void) {
  for (int i = 0; i < global_rows; i++)
    for (int j = 0; j < global_columns; j++) global_cells[i * global_columns + j] = i - j;
}

void globals(int n, int m, int *p) {
  global_rows = n, global_columns = m, global_cells = p;
  number_cells();
}

static const double weights[8] = {1, 2, 3, 5, 8, 13, 21, 34};

void table(int n, double *a, int *p) {
  for (int i = 0; i < n; i++) a[i] = weights[p[i] & 7];
}

void chosen_array(int n, int m, double *a, double *b, double *c) {
  double *from = m > 5 ? b : c;
  for (int i = 0; i < n; i++) a[i] = from[i] + 1;
}

void alternating_arrays(int n, double *a, double *b, double *c) {
  for (int i = 0; i < n; i++) a[i] = (i & 1 ? b : c)[i];
}

void store_to_either(int n, double *a, double *b, double *c) {
  for (int i = 0; i < n; i++)
    if (c[i] > 0) a[i] = c[i];
    else b[i] = c[i];
}

void two_planes(int n, int k, double *a) {
  for (int t = 0; t < k; t++)
    for (int i = 1; i < n - 1; i++) a[(t + 1) % 2 * n + i] = a[t % 2 * n + i - 1] + a[t % 2 * n + i + 1];
}

void swapped_buffers(int n, int k, double *a, double *b) {
  for (int t = 0; t < k; t++) {
    for (int i = 1; i < n - 1; i++) b[i] = a[i - 1] + a[i + 1];
    double *old = a;
    a = b, b = old;
  }
}

double rotated_buffers(int n, int k, double *a, double *b, double *c) {
  for (int t = 0; t < k + 1; t++) {
    for (int i = 1; i < n - 1; i++) c[i] = b[i - 1] + b[i + 1] - a[i];
    double *old = a;
    a = b, b = c, c = old;
  }
  return b[1];
}

void flat_over_a_volume(int n, int m, int k, double *a) {
  for (int t = 0; t < 3; t++) {
    for (int i = 0; i < k * n * m; i++) a[i] += t;
    for (int i = 0; i < k; i++)
      for (int j = 0; j < n; j++)
        for (int l = 0; l < m; l++) a[(i * n + j) * m + l] *= i - j + l;
  }
}

struct grid { int rows, columns, *cells; };

__attribute__((noinline)) void number_grid(struct grid *grid) {
  for (int i = 0; i < grid->rows; i++)
    for (int j = 0; j < grid->columns; j++) grid->cells[i * grid->columns + j] += i * j;
}

void bounds_of_the_written_type(int n, int m, int *p) { number_grid(&(struct grid){n, m, p}); }

struct image { int width, height; uint8_t *pixels; };

__attribute__((noinline)) void invert_image(struct image *to, const struct image *from) {
  for (int y = 0; y < to->height; y++)
    for (int x = 0; x < y; x++) to->pixels[y * to->width + x] = ~from->pixels[x * from->width + y];
}

void bytes_may_alias_anything(int n, uint8_t *u, uint8_t *b) {
  invert_image(&(struct image){n, n, u}, &(struct image){n, n, b});
}

void nine_planes(int n, double *a) {
  for (int i = 0; i < n; i++) {
    a[8 * n + i] = a[i] + a[n + i];
    a[2 * n + i] = a[3 * n + i] - a[7 * n + i];
  }
}
