/* Follows a script of regions and host accesses on any parts of one buffer. */
#include <string.h>

#define APART __attribute__((noinline))

APART static void fill(int n, int *to, int value) {
  for (int i = 0; i < n; i++)
    to[i] = value + i;
}

APART static void mix(int n, unsigned *to, const unsigned *from) {
  for (int i = 0; i < n; i++)
    to[i] = 3 * to[i] + from[i];
}

APART static void odd_bytes(int n, unsigned char *to) {
  for (int i = 0; i < n; i++)
    if (to[2 * i] & 1)
      to[2 * i + 1] += 7;
}

static unsigned flip(unsigned *cell) { return *cell = ~*cell; }
unsigned (*volatile hidden)(unsigned *) = flip;

unsigned follow(int steps, const int script[][4], unsigned *memory) {
  unsigned seen = 0;
  for (int step = 0; step < steps; step++) {
    int kind = script[step][0], n = script[step][1];
    unsigned *a = memory + script[step][2], *b = memory + script[step][3];
    seen *= 31;
    switch (kind) {
    case 0:
      fill(n, (int *)a, step);
      break;
    case 1:
      mix(n, a, b);
      break;
    case 2:
      odd_bytes(n, (unsigned char *)a + 1);
      break;
    case 3:
      for (int i = 0; i < n / 2; i++)
        a[2 * i] ^= *b;
      break;
    case 4:
      for (int i = 0; i < n; i++)
        seen += a[i];
      break;
    case 5:
      seen += *a;
      break;
    case 6:
      ((unsigned char *)a)[n % 4] = seen;
      break;
    case 7:
      memmove(a, b, 4L * n);
      break;
    case 8:
      for (int i = 0; i < n; i++)
        seen = 5 * seen + a[i];
      break;
    default:
      seen += hidden(a);
    }
  }
  return seen;
}
