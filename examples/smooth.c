/* Smooths a spike. docs/clang.md shows how to build it. */
#include <stdio.h>
#include <stdlib.h>

static void smooth(int n, double *out, const double *in) {
  for (int i = 1; i < n - 1; i++)
    out[i] = (in[i - 1] + in[i] + in[i + 1]) / 3;
}

int main(void) {
  int n = 10000;
  double *in = calloc(n, sizeof *in), *out = calloc(n, sizeof *out);
  in[n / 2] = 6;
  smooth(n, out, in);
  printf("%g\n", out[n / 2 + 1]);
  return out[n / 2 + 1] != 2;
}
