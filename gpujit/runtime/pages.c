#include "pages.h"

#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "crew.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* Where there is enough for all, a thread takes an aligned stretch of a huge page's size, or
 * several would each clear one. */
enum { LEAST_STRETCH_BYTES = 256 << 10, HUGE_PAGE_BYTES = 2 << 20 };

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
  if (bytes < 4 * LEAST_STRETCH_BYTES)
    return;
  uintptr_t step = LEAST_STRETCH_BYTES;
  while (step < HUGE_PAGE_BYTES && 2 * step * MAX_CREW <= bytes)
    step *= 2;
  uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE), first = (uintptr_t)start;
  Range range = {first & -page, first + bytes, page, step, first & -step};
  while (range.next < range.end && !seemsMissing(&range, range.next))
    range.next += step;
  unsigned members = range.next < range.end ? gpurt_takeCrew(MAX_CREW, false) : 0;
  if (members) {
    gpurt_runCrew(members, populateSome, &range);
    gpurt_releaseCrew();
  }
}
