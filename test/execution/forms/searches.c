// Inner loops that store nothing, and whose trip count depends on data.

#include <math.h>

void escape_time(int n, int m, int k, int *p) {
  for (int y = 0; y < n; y++)
    for (int x = 0; x < m; x++) {
      double cr = x * 3.0 / m - 2, ci = y * 2.0 / n - 1, zr = 0, zi = 0;
      int steps = 0;
      while (steps < 9 * k && zr * zr + zi * zi < 4) {
        double t = zr * zr - zi * zi + cr;
        zi = 2 * zr * zi + ci;
        zr = t;
        steps++;
      }
      p[y * m + x] = steps;
    }
}

static int escape(double x, double c, int most) {
  for (int i = 0; i < most; i++) {
    if (fabs(x) > 2) return i;
    x = x * x + c;
  }
  return -1;
}

void return_from_a_helpers_loop(int n, int m, double *a, int *p) {
  for (int i = 0; i < n; i++) p[i] = escape(0, a[i], m);
}

void newton_in_place(int n, double *a, int *p) {
  for (int i = 0; i < n; i++) {
    double x = 1, step;
    int count = 0;
    do {
      step = (x * x - 2 - a[i] * a[i]) / (2 * x);
      x -= step;
      count++;
    } while (fabs(step) > 1e-9);
    a[i] = x;
    p[i] = count;
  }
}

int primes(int n) {
  int count = 0;
  for (int i = 2; i < 9 * n; i++) {
    int is_prime = 1;
    for (int j = 2; j * j <= i; j++)
      if (i % j == 0) {
        is_prime = 0;
        break;
      }
    count += is_prime;
  }
  return count;
}

void hailstones(int n, int *p) {
  for (int i = 1; i < n; i++) {
    int steps = 0;
    for (long x = i; x != 1; steps++) x = x % 2 ? 3 * x + 1 : x / 2;
    p[i] = steps;
  }
}

void ends_only_under_its_condition(int n, int *p, int *q) {
  for (int i = 0; i < n; i++)
    if (q[i] % 3 != 0) {
      int x = q[i] % 3, zeros = 0;
      for (x *= i + 1; x % 2 == 0; x /= 2) zeros++;
      p[i] = zeros;
    }
}

void first_in_each_row(int n, int m, double x, double *a, int *p) {
  for (int i = 0; i < n; i++) {
    p[i] = -1;
    for (int j = 0; j < m; j++)
      if (a[i * m + j] > x) {
        p[i] = j;
        break;
      }
  }
}

void lookup_after_a_search(int n, int m, double *a, double *b, double *c) {
  for (int i = 0; i < n; i++) {
    int at = 0;
    while (at < m && b[at] < a[i]) at++;
    a[i] = c[at];
  }
}

void loops_in_a_search(int n, int m, double *a) {
  for (int i = 0; i < n; i++) {
    double total = 1 + fabs(a[i]);
    while (total < 500) {
      double term = total;
      for (int j = 0; j < m; j++) total += 0.25 * j;
      while (term > 0.5) total += term *= 0.5;
    }
    a[i] = total;
  }
}

void one_search_after_another(int n, int k, int *p) {
  for (int i = 0; i < n; i++) {
    int power = 1, digits = 0;
    while (power < i + k) power *= 2;
    for (int rest = 1; rest < power; rest *= 3) digits += i % 2 ? power : 1;
    p[i] = digits;
  }
}

double search_within_a_sum(int n, int m, double *a, double *b) {
  double last = -1;
  for (int i = 0; i < n; i++) {
    double sum = 0;
    for (int j = 0; j < m; j++) {
      double x = sum + b[j] + 9;
      while (x > 1) x *= 0.75;
      sum += x;
    }
    a[i] = last = sum;
  }
  return last;
}

void goto_out_of_two_loops(int n, int m, double *a, int *p) {
  int i, j, l;
  for (i = 0; i < n; i++) {
    for (j = 0; j < m; j++)
      for (l = 0; l < j; l++)
        if (j * l > i + 9 * a[i]) goto found;
    l = -1;
  found:
    p[i] = 100 * j + l;
  }
}
