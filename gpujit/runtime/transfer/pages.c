#include "transfer/pages.h"

#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/thread_pool.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* Where there is enough for all, a thread takes an aligned stretch of a huge page's size, or
 * several would each clear one. */
enum { LEAST_STRETCH_BYTES = 256 << 10, HUGE_PAGE_BYTES = 2 << 20 };

enum { LEAST_BYTES = 4 * LEAST_STRETCH_BYTES, MOST_OUTPUTS = 32 };

static _Thread_local struct {
  uintptr_t start, end;
} outputs[MOST_OUTPUTS];
static _Thread_local unsigned output_count;

typedef struct {
  uintptr_t start, end, page, step;
  atomic_uintptr_t next;
} Range;

static uintptr_t startIn(const Range *range, uintptr_t stretch) {
  return stretch > range->start ? stretch : range->start;
}

static size_t bytesIn(const Range *range, uintptr_t stretch) {
  uintptr_t end = stretch + range->step;
  return (end < range->end ? end : range->end) - startIn(range, stretch);
}

static bool seemsMissing(const Range *range, uintptr_t stretch) {
  uintptr_t middle = startIn(range, stretch) + bytesIn(range, stretch) / 2;
  unsigned char resident = 1;
  mincore((void *)(middle & -range->page), 1, &resident);
  return !(resident & 1);
}

static void populateSome(void *argument, unsigned member) {
  (void)member;
  Range *range = argument;
  for (uintptr_t stretch; (stretch = atomic_fetch_add(&range->next, range->step)) < range->end;)
    if (seemsMissing(range, stretch))
      madvise((void *)startIn(range, stretch), bytesIn(range, stretch), MADV_POPULATE_WRITE);
}

void gpurt_populate(void *start, size_t bytes) {
  if (bytes < LEAST_BYTES)
    return;
  uintptr_t step = LEAST_STRETCH_BYTES;
  while (step < HUGE_PAGE_BYTES && 2 * step * MAX_POOL_THREADS <= bytes)
    step *= 2;
  uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE), first = (uintptr_t)start;
  Range range = {first & -page, first + bytes, page, step, first & -step};
  while (range.next < range.end && !seemsMissing(&range, range.next))
    range.next += step;
  unsigned members = range.next < range.end ? gpurt_takeThreadPool(MAX_POOL_THREADS, false) : 0;
  if (members) {
    gpurt_runThreadPool(members, populateSome, &range);
    gpurt_releaseThreadPool();
  }
}

void gpurt_noteOutputs(const PollyArray *arrays, uint32_t count) {
  output_count = 0;
  for (uint32_t i = 0; i < count && output_count < MOST_OUTPUTS; i++)
    if (arrays[i].flags & POLLY_ARRAY_WRITE && arrays[i].bytes >= LEAST_BYTES) {
      uintptr_t start = outputs[output_count].start = (uintptr_t)arrays[i].start;
      outputs[output_count++].end = start + (uintptr_t)arrays[i].bytes;
    }
}

void gpurt_populateOutputs(const void *start, size_t bytes) {
  for (unsigned i = 0; i < output_count; i++) {
    uintptr_t low = (uintptr_t)start, high = low + bytes;
    low = outputs[i].start > low ? outputs[i].start : low;
    high = outputs[i].end < high ? outputs[i].end : high;
    if (low < high)
      gpurt_populate((void *)low, high - low);
  }
}
