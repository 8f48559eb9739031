/* Reads the file that POLLY_COSTS names: lines of `name = number`, and comments after a `#`. */
#include "core/costs.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT(name, value) .name = value,
static Costs costs = {GPURT_COSTS(DEFAULT)};
static GivenCosts given;

static double *costNamed(const char *name, bool **is_given) {
#define MATCH(member, value)                                                                      \
  if (strcmp(name, #member) == 0)                                                                 \
    return *is_given = &given.member, &costs.member;
  GPURT_COSTS(MATCH)
  return NULL;
}

static bool readLine(char *line, locale_t plain) {
  line[strcspn(line, "#")] = '\0';
  char name[32], number[64], extra, *end;
  int found = sscanf(line, " %31[^= \t] = %63s %c", name, number, &extra);
  if (found != 2)
    return found == EOF;
  bool *is_given = NULL;
  double *cost = costNamed(name, &is_given), value = strtod_l(number, &end, plain);
  if (!cost || *end || !isfinite(value) || value < 0 || (cost == &costs.patience && value < 1))
    return false;
  *cost = value;
  *is_given = true;
  return true;
}

static void readFile(void) {
  const char *path = getenv("POLLY_COSTS");
  if (!path || !*path)
    return;
  locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
  FILE *file = plain ? fopen(path, "re") : NULL;
  char *text = NULL;
  size_t capacity = 0;
  char *rest = file && getdelim(&text, &capacity, '\0', file) > 0 ? text : "";
  rest += strncmp(rest, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
  for (int number = 1; *rest; number++) {
    char *line = rest, *end = line + strcspn(line, "\r\n");
    rest = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    if (!readLine(line, plain))
      fprintf(stderr, "libGPURuntime: warning: %s:%d: ignored: not a known cost with a valid "
                      "value\n", path, number);
  }
  if (!file || ferror(file))
    fprintf(stderr, "libGPURuntime: warning: cannot read POLLY_COSTS from %s: %s\n", path,
            strerror(errno));
  free(text);
  if (file)
    fclose(file);
  if (plain)
    freelocale(plain);
}

const Costs *gpurt_costs(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, readFile);
  return &costs;
}

const GivenCosts *gpurt_givenCosts(void) {
  gpurt_costs();
  return &given;
}
