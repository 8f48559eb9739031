/* The host's accesses that are known by the classes of arrays they may touch, and not by a range. */
#include "residency/labels.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/allocator.h"
#include "core/caller.h"
#include "residency/residence.h"

/* Further ranges widen the last one, which is coarse but safe. */
enum { FIRST_CAPACITY = 16, MOST_RANGES = 256 };

/* The main program's residence, once data has stayed in it through unknown code. Only that one is
 * sure to be live later: a longjmp or an exception may abandon any other. */
static _Thread_local PollyResidence *of_main;
static pthread_once_t fork_handler = PTHREAD_ONCE_INIT;

/* A child process cannot use the device, so it must find all its data in memory. */
static void prepareFork(void) {
  PRESERVE_CALLER();
  if (of_main)
    gpurt_evictAll(of_main);
}

static void watchForks(void) { pthread_atfork(prepareFork, NULL, NULL); }

void gpurt_freeLabels(Labels *labels) {
  if (of_main && &of_main->labels == labels)
    of_main = NULL;
  free(labels->ranges);
}

/* Returns the entry that overlaps a range, or else a new one. Null without memory. */
static Labelled *entryFor(Labels *labels, Range range) {
  for (size_t i = 0; i < labels->count; i++)
    if (gpurt_length(gpurt_common(labels->ranges[i].range, range)))
      return &labels->ranges[i];
  if (labels->count == MOST_RANGES)
    return &labels->ranges[MOST_RANGES - 1];
  if (labels->count == labels->capacity) {
    size_t capacity = labels->capacity ? 2 * labels->capacity : FIRST_CAPACITY;
    Labelled *larger = realloc(labels->ranges, capacity * sizeof *larger);
    if (!larger)
      return NULL;
    labels->ranges = larger;
    labels->capacity = capacity;
  }
  labels->ranges[labels->count] = (Labelled){.range = range};
  return &labels->ranges[labels->count++];
}

PollyResidence *polly_labelInResidence(PollyResidence *residence, void *start, int64_t bytes,
                                       uint64_t labels) {
  if (!residence || bytes <= 0)
    return residence;
  PRESERVE_CALLER();
  Range range = {(uintptr_t)start, (uintptr_t)start + (uintptr_t)bytes};
  Labelled *entry = range.start < range.end ? entryFor(&residence->labels, range) : NULL;
  if (entry) {
    entry->range.start = range.start < entry->range.start ? range.start : entry->range.start;
    entry->range.end = range.end > entry->range.end ? range.end : entry->range.end;
    entry->labels |= labels;
    entry->is_fresh = true;
  } else {
    residence->labels.is_incomplete = true;
  }
  return residence;
}

PollyResidence *polly_shareLabelled(PollyResidence *residence, uint64_t labels, uint32_t access) {
  if (residence && residence->labels.is_incomplete)
    return polly_shareWithHost(residence, NULL, -1, access);
  for (size_t i = 0; residence && i < residence->labels.count; i++) {
    Labelled *entry = &residence->labels.ranges[i];
    Range range = entry->range;
    if (!(entry->labels & labels & ~(uint64_t)POLLY_LABEL_IN_MAIN) ||
        (!entry->is_fresh && !gpurt_bytesIn(&residence->mirrors.spans, range, SPAN_PRESENT)))
      continue;
    entry->is_fresh &= access == POLLY_HOST_READS;
    residence =
        polly_shareWithHost(residence, (void *)range.start, (int64_t)gpurt_length(range), access);
  }
  /* The last handler to be registered runs first, so ours must come after the driver's. */
  if (residence && labels & POLLY_LABEL_IN_MAIN && residence->mirrors.first) {
    pthread_once(&fork_handler, watchForks);
    of_main = residence;
  }
  return residence;
}

static void dropLabelsWithin(Labels *labels, Range range) {
  for (size_t i = labels->count; i-- > 0;)
    if (range.start <= labels->ranges[i].range.start && labels->ranges[i].range.end <= range.end)
      labels->ranges[i] = labels->ranges[--labels->count];
}

PollyResidence *polly_freeInResidence(PollyResidence *residence, void *block,
                                      const void *deallocator, uint64_t labels) {
  if (!residence || !block)
    return residence;
  PRESERVE_CALLER();
  int64_t bytes = gpurt_sizeOfBlock(block, deallocator);
  if (bytes < 0)
    return labels == UINT64_MAX ? polly_shareWithHost(residence, NULL, -1, POLLY_HOST_WRITES)
                                : polly_shareLabelled(residence, labels, POLLY_HOST_WRITES);
  dropLabelsWithin(&residence->labels, (Range){(uintptr_t)block, (uintptr_t)block + (size_t)bytes});
  return polly_shareWithHost(residence, block, bytes, POLLY_HOST_DISCARDS);
}
