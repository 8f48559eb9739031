/* Makes the programs' inputs, and prints a digest of each result with the launches it took. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t polly_privateStats(char *text, size_t capacity) __attribute__((weak));

static uint64_t state = 1;

static uint32_t next(void) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return state >> 33;
}

void fill_doubles(double *x, size_t count) {
  while (count--)
    *x++ = next() / 1073741827.0 - 1;
}

void fill_integers(int32_t *x, size_t count) {
  while (count--)
    *x++ = (int32_t)(next() % 2001) - 1000;
}

static long launches(void) {
  static char text[1 << 18];
  if (!polly_privateStats)
    return 0;
  polly_privateStats(text, sizeof text);
  return atol(strchr(strstr(text, "\"launches\""), ':') + 1);
}

void report(const char *name, size_t length, const unsigned char *result, size_t bytes) {
  static long before;
  uint64_t digest = 0;
  while (bytes--)
    digest = (digest ^ *result++) * 1099511628211u;
  long now = launches();
  printf("%.*s %016llx %ld\n", (int)length, name, (unsigned long long)digest, now - before);
  fflush(stdout);
  before = now;
}
