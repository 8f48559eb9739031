/* The ranges of memory that a PollyUse describes. */
#ifndef GPURT_USES_H
#define GPURT_USES_H

#include "GPUJIT.h"
#include "residency/coherence.h"

/* A range that would wrap ends with the address space. */
static inline Range gpurt_rangeAt(const void *base, int64_t offset, int64_t bytes) {
  uintptr_t start = (uintptr_t)base + (uintptr_t)offset;
  uintptr_t end = start + (uintptr_t)(bytes > 0 ? bytes : 0);
  return (Range){start, end < start ? UINTPTR_MAX : end};
}

static inline Range gpurt_touchedRange(const PollyUse *use) {
  return gpurt_rangeAt(use->start, 0, use->bytes);
}

static inline Range gpurt_neededRange(const PollyUse *use) {
  return gpurt_rangeAt(use->start, use->needed_offset, use->needed_bytes);
}

static inline Range gpurt_writtenRange(const PollyUse *use) {
  return gpurt_rangeAt(use->start, use->written_offset, use->written_bytes);
}

#endif
