/* A shared library with a kernel, and a global variable in managed memory. */
#include "harness.h"

extern void *__dso_handle __attribute__((visibility("hidden")));

long answer(void) {
  static Program program;
  static long original[1000] = {1};
  static void *moved;
  describe(&program, scale_ptx, scaleTwin, 0, 0);
  program.module.owner = &__dso_handle;
  long *cells = polly_moveGlobal(&moved, original, sizeof original, 8);
  CHECK(runCopying(&program, 1, 1, cells, cells, 1, 1) == POLLY_REGION_DONE);
  return *cells;
}
