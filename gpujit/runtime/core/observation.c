#include "core/observation.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/caller.h"
#include "core/costs.h"
#include "core/stats.h"
#include "core/transfer_log.h"

/* The pause after a save, as a multiple of the time that it took. */
enum { PAUSE_FACTOR = 400 };
enum { FIRST_BYTES = 1 << 20 };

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
static void replaceFile(const char *text, size_t length) {
  static char path[PATH_MAX], partial[PATH_MAX + 8];
  snprintf(path, sizeof path, "%s/%d-%" PRIu64 ".json", gpurt_settings()->observation_folder,
           (int)getpid(), (uint64_t)first_save);
  snprintf(partial, sizeof partial, "%s.part", path);
  int file = open(partial, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  bool written = file >= 0 && write(file, text, length) == (ssize_t)length;
  if (file >= 0 && close(file) == 0 && written)
    rename(partial, path);
}

/* This stays off the heap. A hole there can move the program's own blocks, and with them the
 * time that it spends on page faults. */
static void save(void) {
  static char *buffer;
  static size_t size;
  for (;;) {
    Json json = {.buffer = buffer, .size = size};
    writeObservation(&json);
    if (json.length < size) {
      replaceFile(buffer, json.length);
      return;
    }
    size_t larger = 2 * json.length + FIRST_BYTES;
    char *mapped = mmap(NULL, larger, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
      return;
    if (buffer)
      munmap(buffer, size);
    buffer = mapped;
    size = larger;
  }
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
  save();
  next_save = start + PAUSE_FACTOR * (gpurt_nanoseconds() - start);
  saver = 0;
}
