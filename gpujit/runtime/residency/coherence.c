#include "residency/coherence.h"

#include <stdlib.h>
#include <string.h>

#include "device/thread.h"

/* A state holds from its edge up to the next. Neighbouring states differ. */
typedef struct Edge {
  uintptr_t at;
  SpanState state;
} Edge;

/* How many edges lie at or before an address. */
static size_t edgesUpTo(const Spans *spans, uintptr_t address) {
  size_t low = 0, high = spans->count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (spans->edges[middle].at <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static SpanState stateAfter(const Spans *spans, size_t edges) {
  return edges ? spans->edges[edges - 1].state : SPAN_ABSENT;
}

bool gpurt_nextSpan(const Spans *spans, Range *rest, unsigned states, Span *found) {
  for (size_t next = edgesUpTo(spans, rest->start); rest->start < rest->end; next++) {
    bool is_cut = next < spans->count && spans->edges[next].at < rest->end;
    *found = (Span){{rest->start, is_cut ? spans->edges[next].at : rest->end},
                    stateAfter(spans, next)};
    rest->start = found->range.end;
    if (found->state & states)
      return true;
  }
  return false;
}

size_t gpurt_bytesIn(const Spans *spans, Range range, unsigned states) {
  size_t bytes = 0;
  for (Span span; gpurt_nextSpan(spans, &range, states, &span);)
    bytes += gpurt_length(span.range);
  return bytes;
}

bool gpurt_paint(Spans *spans, Range range, SpanState state) {
  if (!gpurt_length(range))
    return true;
  if (spans->count + 2 > spans->capacity) {
    size_t capacity = 2 * spans->capacity + 16;
    Edge *edges = realloc(spans->edges, capacity * sizeof *edges);
    if (!edges)
      return gpurt_fail(OUT_OF_HOST_MEMORY);
    spans->edges = edges;
    spans->capacity = capacity;
  }
  size_t before = range.start ? edgesUpTo(spans, range.start - 1) : 0;
  size_t covered = edgesUpTo(spans, range.end), added = 0;
  Edge fresh[2];
  if (stateAfter(spans, before) != state)
    fresh[added++] = (Edge){range.start, state};
  if (stateAfter(spans, covered) != state)
    fresh[added++] = (Edge){range.end, stateAfter(spans, covered)};
  memmove(spans->edges + before + added, spans->edges + covered,
          (spans->count - covered) * sizeof(Edge));
  memcpy(spans->edges + before, fresh, added * sizeof(Edge));
  spans->count = spans->count + added - (covered - before);
  return true;
}

void gpurt_freeSpans(Spans *spans) {
  free(spans->edges);
  *spans = (Spans){0};
}
