/* Heats a rod that also radiates. docs/report.md takes it from no gain to a gain. */
#include <math.h>
#include <stdio.h>

enum { CELLS = 1 << 20, STEPS = 250 };
static double now[CELLS], next[CELLS];

int main(void) {
  for (int step = 0; step < STEPS; step++) {
    int too_hot = 0;
    for (int i = 1; i < CELLS - 1; i++) {
      next[i] = (now[i - 1] + now[i + 1]) / 2 + 0.01 * exp(-now[i]);
#ifdef COUNT
      too_hot += next[i] > 100;
#else
      if (next[i] > 100)
        printf("cell %d is too hot\n", i);
#endif
    }
    if (too_hot)
      printf("%d cells are too hot\n", too_hot);
    for (int i = 1; i < CELLS - 1; i++)
      now[i] = next[i];
  }
  printf("%.17g\n", now[CELLS / 2]);
}
