#include "core/observation.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/caller.h"
#include "core/costs.h"
#include "core/stats.h"
#include "core/transfer_log.h"

/* The pause after a save, as a multiple of the time that it took. */
enum { PAUSE_FACTOR = 400 };

static _Atomic uint64_t next_save, first_save;
/* The process in which a thread is saving, or 0. A child of fork may inherit its parent's. */
static _Atomic pid_t saver;

static void writeObservation(Json *json) {
  const Costs *costs = gpurt_costs();
  gpurt_jsonOpen(json, NULL, '{');
  gpurt_writeStats(json, true);
  gpurt_jsonMilliseconds(json, "forecast_startup_ms", (uint64_t)(costs->context + costs->kernels));
  gpurt_jsonMilliseconds(json, "ms_per_copy", (uint64_t)costs->copy);
  gpurt_jsonMilliseconds(json, "ms_per_gigabyte", (uint64_t)(costs->byte * 1e9));
  gpurt_writeTransferLog(json);
  gpurt_jsonClose(json, '}');
}

/* The time tells apart the programs that one process runs, and the copies of the runtime in it. */
static void replaceFile(const char *text) {
  char *path, *partial;
  if (asprintf(&path, "%s/%d-%" PRIu64 ".json", gpurt_settings()->observation_folder, (int)getpid(),
               (uint64_t)first_save) < 0)
    return;
  if (asprintf(&partial, "%s.part", path) >= 0) {
    FILE *file = fopen(partial, "we");
    bool written = file && fputs(text, file) >= 0;
    if (file && fclose(file) == 0 && written)
      rename(partial, path);
    free(partial);
  }
  free(path);
}

void gpurt_saveObservation(bool is_urgent) {
  if (!gpurt_isObserved())
    return;
  uint64_t start = gpurt_nanoseconds();
  if ((start < next_save && !is_urgent) || atomic_exchange(&saver, getpid()) == getpid())
    return;
  PRESERVE_CALLER();
  if (!first_save)
    first_save = start;
  char *text = gpurt_jsonText(writeObservation);
  if (text)
    replaceFile(text);
  free(text);
  next_save = start + PAUSE_FACTOR * (gpurt_nanoseconds() - start);
  saver = 0;
}
