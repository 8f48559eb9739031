// Complex numbers, and small structs that are passed by value.

#include <complex.h>

void complex_product(int n, double complex *a, double complex *b) {
  for (int i = 0; i < n; i++) a[i] = a[i] * b[i] + conj(b[i]);
}

void single_complex_product(int n, float complex *f) {
  for (int i = 0; i < n; i++) f[i] *= f[i + 1000];
}

void complex_matrices(int n, double complex a[n][n], double complex b[n][n], double complex c[n][n]) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      for (int k = 0; k < n; k++) c[i][j] += a[i][k] * b[k][j];
}

void julia(int n, int m, double complex *a, int *p) {
  for (int i = 0; i < n; i++) {
    double complex z = a[i];
    int steps = 0;
    for (; steps < m && creal(z * conj(z)) < 4; steps++) z = z * z - 0.8 + 0.156 * I;
    p[i] = steps;
  }
}

typedef struct { float x, y, z; } vector;

static vector plus(vector u, vector v) { return (vector){u.x + v.x, u.y + v.y, u.z + v.z}; }

static vector times(float s, vector v) { return (vector){s * v.x, s * v.y, s * v.z}; }

static float inner(vector u, vector v) { return u.x * v.x + u.y * v.y + u.z * v.z; }

void vectors_by_value(int n, vector *f) {
  for (int i = 0; i < n; i++) {
    vector force = {0, 0, 0};
    for (int j = 0; j < n; j++) {
      vector apart = plus(f[i], times(-1, f[j]));
      if (inner(apart, apart) > 0.1f) force = plus(force, times(inner(apart, apart), apart));
    }
    f[n + i] = force;
  }
}

typedef struct { float re, im; } number;

static number squared(number z) { return (number){z.re * z.re - z.im * z.im, 2 * z.re * z.im}; }

void pairs_by_value(int n, int m, number *f) {
  for (int i = 0; i < n; i++) {
    number z = f[i];
    for (int j = 0; j < m; j++) z = z.re > 0 ? squared(z) : f[n + j];
    f[i] = z;
  }
}
