/* A shared library whose kernel answers ANSWER. */
#include "harness.h"

extern void *__dso_handle __attribute__((visibility("hidden")));

static void twin(void **params, PollyThread *thread) {
  PARAM(long *, 1)[globalIndex(thread)] = ANSWER;
}

long answer(void) {
  static Program program;
  describe(&program, "", twin, 0, 0);
  program.module.owner = &__dso_handle;
  long cell = 0;
  CHECK(runCopying(&program, 1, 1, &cell, &cell, 1, 1) == POLLY_REGION_DONE);
  return cell;
}
