/* The record that an inspector keeps of the cells that a free-form nest touches. */
#include <stdlib.h>

#include "GPUJIT.h"
#include "core/caller.h"
#include "core/mappings.h"

enum { MOST_CELLS = 1 << 30, MOST_RUNS = 1 << 22 };

enum {
  TOUCHED = 1,
  WRITTEN = 2,
  SURELY_WRITTEN = 4, /* in the `turn` of its last write */
  SHARED = 8          /* by different turns */
};

typedef struct {
  uint32_t turn;
  uint16_t writes, state;
} Cell;

/* The bytes from `start` up to `end`. An axis is sorted as one, with its stride and its count. */
typedef struct {
  int64_t start, end;
} Run;

struct PollyMarksT {
  int64_t cell_bytes;
  uint32_t *touched; /* each cell once, since the others may be far more */
  size_t count, capacity;
  Cell cells[];
};

/* An offset beyond this is outside every array. Cutting it down keeps sums from wrapping. */
#define FAR ((int64_t)1 << 60)

static int64_t clamped(int64_t value) { return value > FAR ? FAR : value < -FAR ? -FAR : value; }

static void widen(int64_t *first, int64_t *end, int64_t from, int64_t to) {
  bool is_empty = *first == *end;
  *first = is_empty || from < *first ? from : *first;
  *end = is_empty || to > *end ? to : *end;
}

static void measure(PollyTrace *trace, int64_t offset, int64_t bytes, uint32_t how) {
  widen(&trace->first, &trace->end, offset, offset + bytes);
  if (how & POLLY_TRACE_WRITES)
    widen(&trace->written_first, &trace->written_end, offset, offset + bytes);
}

static bool list(struct PollyMarksT *marks, int64_t index) {
  if (marks->count == marks->capacity) {
    PRESERVE_CALLER();
    uint32_t *larger = realloc(marks->touched, (2 * marks->capacity + 64) * sizeof *larger);
    if (!larger)
      return false;
    marks->touched = larger;
    marks->capacity = 2 * marks->capacity + 64;
  }
  marks->touched[marks->count++] = (uint32_t)index;
  return true;
}

static void mark(PollyTrace *trace, int64_t index, uint32_t how, uint32_t turn) {
  Cell *cell = &trace->marks->cells[index];
  if (!cell->state && !list(trace->marks, index))
    trace->is_dependent = 1;
  bool is_own = cell->turn == turn;
  cell->state |= cell->state && !is_own ? TOUCHED | SHARED : TOUCHED;
  if (!(how & POLLY_TRACE_WRITES)) {
    trace->is_exposed |= !(is_own && cell->state & SURELY_WRITTEN);
    cell->turn = cell->state & WRITTEN ? cell->turn : turn;
    return;
  }
  if (how & POLLY_TRACE_SURELY)
    cell->state |= SURELY_WRITTEN;
  else if (!is_own)
    cell->state &= ~SURELY_WRITTEN;
  cell->state |= WRITTEN;
  cell->turn = turn;
  cell->writes += cell->writes < UINT16_MAX;
}

void polly_traceAccess(PollyTrace *trace, int64_t offset, int64_t bytes, uint32_t how,
                       int64_t turn) {
  if (!bytes)
    return;
  offset = clamped(offset);
  bytes = bytes < 0 ? FAR : clamped(bytes);
  if (!trace->is_measured)
    measure(trace, offset, bytes, how);
  if (!trace->marks)
    return;
  int64_t unit = trace->marks->cell_bytes, from = offset - trace->first;
  int shift = __builtin_ctzll((uint64_t)unit);
  /* Another thread may have changed an index since the first pass. */
  if (from < 0 || offset + bytes > trace->end || (from | bytes) & (unit - 1) || turn > UINT32_MAX)
    trace->is_dependent = 1;
  for (int64_t at = from; at < from + bytes && !trace->is_dependent; at += unit)
    mark(trace, at >> shift, how, (uint32_t)turn);
}

void polly_markTrace(PollyTrace *trace, int64_t cell_bytes) {
  PRESERVE_CALLER();
  trace->is_measured = 1;
  if (!cell_bytes)
    return;
  int64_t cells = (trace->end - trace->first) / cell_bytes;
  if (cells <= MOST_CELLS)
    trace->marks = calloc(1, sizeof *trace->marks + (size_t)cells * sizeof(Cell));
  if (trace->marks)
    trace->marks->cell_bytes = cell_bytes;
  else
    trace->is_dependent = 1;
}

/* ---- The other iterations, which touch the same cells at some distance ---- */

static int byStart(const void *one, const void *other) {
  int64_t a = ((const Run *)one)->start, b = ((const Run *)other)->start;
  return (a > b) - (a < b);
}

/* Sorts runs and joins neighbours. Returns false if two have a byte in common. */
static bool join(Run *runs, size_t *count) {
  qsort(runs, *count, sizeof *runs, byStart);
  size_t kept = 0;
  for (size_t i = 0; i < *count; i++) {
    if (kept && runs[i].start < runs[kept - 1].end)
      return false;
    if (kept && runs[i].start == runs[kept - 1].end)
      runs[kept - 1].end = runs[i].end;
    else
      runs[kept++] = runs[i];
  }
  *count = kept;
  return true;
}

/* Replaces the runs by their copies at each multiple of a stride, or by a hull of those. */
static bool repeat(Run **runs, size_t *count, Run axis, bool *has_gaps) {
  int64_t stride = axis.start, times = axis.end, reach;
  if (__builtin_mul_overflow(stride, times - 1, &reach) || reach > FAR / POLLY_MOST_AXES)
    return false;
  Run hull = {(*runs)[0].start, (*runs)[*count - 1].end};
  if (hull.end - hull.start <= stride) {
    *has_gaps |= *count > 1 || hull.end - hull.start < stride;
    **runs = (Run){hull.start, hull.end + reach};
    *count = 1;
    return true;
  }
  Run *more = (size_t)times <= MOST_RUNS / *count
                  ? realloc(*runs, *count * (size_t)times * sizeof *more)
                  : NULL;
  if (!more)
    return false;
  for (size_t i = *count; i < *count * (size_t)times; i++)
    more[i] = (Run){more[i - *count].start + stride, more[i - *count].end + stride};
  *runs = more;
  *count *= (size_t)times;
  return join(more, count);
}

/* Says whether all copies of the marked cells are apart, and whether they leave gaps. */
static bool areApart(const struct PollyMarksT *marks, const int64_t *given, uint32_t rank,
                     bool *has_gaps) {
  Run axes[POLLY_MOST_AXES], *runs = malloc(marks->count * sizeof *runs);
  for (uint32_t i = 0; i < rank; i++)
    axes[i] = (Run){llabs(clamped(given[2 * i])), given[2 * i + 1]};
  qsort(axes, rank, sizeof *axes, byStart);
  size_t count = marks->count;
  for (size_t i = 0; runs && i < count; i++) {
    int64_t start = marks->touched[i] * marks->cell_bytes;
    runs[i] = (Run){start, start + marks->cell_bytes};
  }
  bool are_apart = runs && join(runs, &count);
  for (uint32_t i = 0; are_apart && i < rank; i++)
    if (axes[i].end > 1)
      are_apart =
          axes[i].start % marks->cell_bytes == 0 && repeat(&runs, &count, axes[i], has_gaps);
  *has_gaps |= count > 1;
  free(runs);
  return are_apart;
}

static void judge(PollyTrace *trace, const int64_t *axes, uint32_t rank) {
  const struct PollyMarksT *marks = trace->marks;
  bool is_sure = true, has_gaps = false;
  for (size_t i = 0; i < marks->count; i++) {
    Cell cell = marks->cells[marks->touched[i]];
    trace->is_shared |= cell.state & SHARED && cell.state & WRITTEN;
    trace->is_unsure |= cell.state & WRITTEN && !(cell.state & SURELY_WRITTEN);
    trace->most_of_cell = cell.writes > trace->most_of_cell ? cell.writes : trace->most_of_cell;
    is_sure &= (cell.state & SURELY_WRITTEN) != 0;
  }
  if (rank)
    trace->is_dependent = !areApart(marks, axes, rank, &has_gaps);
  else
    has_gaps = (int64_t)marks->count * marks->cell_bytes < trace->end - trace->first;
  trace->is_covered = is_sure && !has_gaps;
}

void polly_judgeTrace(PollyTrace *trace, const int64_t *axes, uint32_t rank) {
  PRESERVE_CALLER();
  if (!trace->marks)
    return;
  trace->is_dependent |= rank > POLLY_MOST_AXES;
  if (!trace->is_dependent && trace->marks->count)
    judge(trace, axes, rank);
  free(trace->marks->touched);
  free(trace->marks);
  trace->marks = NULL;
}

int polly_findReadable(uintptr_t window[2], uintptr_t address, int64_t bytes) {
  PRESERVE_CALLER();
  return gpurt_readableAround(address, &window[0], &window[1]) &&
         window[1] - address >= (uintptr_t)bytes;
}
