#include "residency/forecast.h"

#include <stdatomic.h>

#include "core/costs.h"
#include "core/process.h"
#include "core/stats.h"
#include "core/transfer_log.h"
#include "residency/uses.h"

/* After so many small accesses whole spans come back, much as whole arrays do in residence.c. */
enum { FREE_MISSES = 256, BYTES_PER_MISS = 256 << 10 };

/* An inspection may take this many times a call's estimate. Together they get a small allowance in
 * nanoseconds, and a share of the time since the first. */
enum { INSPECTION_FACTOR = 500, FREE_INSPECTION = 50000000, INSPECTION_DIVISOR = 30 };

bool gpurt_forecastInspects(PollyRegion *region, double on_cpu) {
  static _Atomic uint64_t first, spent;
  uint64_t now = gpurt_nanoseconds(), cost = (uint64_t)(INSPECTION_FACTOR * on_cpu), unset = 0;
  bool is_first = atomic_compare_exchange_strong(&first, &unset, now);
  uint64_t elapsed = is_first || now < unset ? 0 : now - unset;
  if (cost && spent + cost <= FREE_INSPECTION + elapsed / INSPECTION_DIVISOR) {
    spent += cost;
    return true;
  }
  gpurt_countRegion(region, &(Figures){.forecast_guesses = 1}, NULL, NULL);
  return false;
}

static Range spansAround(const Spans *spans, Range range, unsigned states) {
  Range rest = {0, UINTPTR_MAX}, hull = range;
  for (Span span; gpurt_nextSpan(spans, &rest, states, &span);)
    if (gpurt_length(gpurt_common(span.range, range))) {
      hull.start = span.range.start < hull.start ? span.range.start : hull.start;
      hull.end = span.range.end > hull.end ? span.range.end : hull.end;
    }
  return hull;
}

void gpurt_forecastAccess(Forecast *forecast, Range range, uint32_t access) {
  Spans *spans = &forecast->spans;
  unsigned affected = access == POLLY_HOST_READS ? SPAN_UNSAVED : SPAN_PRESENT;
  if (access == POLLY_HOST_DISCARDS)
    gpurt_logRelease(range.start, range.end);
  if (!gpurt_bytesIn(spans, range, affected))
    return;
  if (access != POLLY_HOST_DISCARDS &&
      ++forecast->misses > FREE_MISSES + forecast->bytes / BYTES_PER_MISS)
    range = spansAround(spans, range, affected);
  bool is_read = access == POLLY_HOST_READS || access == POLLY_HOST_WRITES;
  for (Span span; gpurt_nextSpan(spans, &range, affected, &span);) {
    if (is_read && span.state == SPAN_DIRTY)
      gpurt_logCopyOut(FORECAST, span.range.start, span.range.end);
    if (access != POLLY_HOST_READS && access != POLLY_HOST_DISCARDS)
      gpurt_logInvalidation(FORECAST, span.range.start, span.range.end);
    gpurt_paint(spans, span.range, access == POLLY_HOST_READS ? SPAN_CLEAN : SPAN_ABSENT);
  }
}

void gpurt_forecastCopy(Forecast *forecast, uintptr_t to, Range from) {
  Range target = {to, to + gpurt_length(from)};
  if (gpurt_bytesIn(&forecast->spans, from, SPAN_DIRTY) &&
      gpurt_isLogged(target.start, target.end)) {
    gpurt_paint(&forecast->spans, target, SPAN_DIRTY);
  } else {
    gpurt_forecastAccess(forecast, from, POLLY_HOST_READS);
    gpurt_forecastAccess(forecast, target, POLLY_HOST_OVERWRITES);
  }
}

/* A call that is faster on the CPU follows its data, if fetching that would take longer. */
static bool wouldOffload(const Spans *spans, double gain, const PollyUse *uses, uint32_t count) {
  double bytes = 0;
  if (gain > 0)
    return true;
  for (const PollyUse *use = uses; use < uses + count; use++)
    bytes += (double)gpurt_bytesIn(spans, gpurt_neededRange(use), SPAN_UNSAVED) +
             (double)gpurt_bytesIn(spans, gpurt_writtenRange(use), SPAN_PRESENT);
  return gain + gpurt_copyTime(gpurt_costs(), bytes) > 0;
}

/* Returns the time of the copies that the call adds, those of its results included. */
static double place(Spans *spans, PollyRegion *region, const PollyUse *uses, uint32_t count) {
  double in = 0, out = 0;
  bool is_in_place = true;
  for (const PollyUse *use = uses; is_in_place && use < uses + count; use++)
    is_in_place = !gpurt_bytesIn(spans, gpurt_neededRange(use), SPAN_ABSENT) &&
                  !gpurt_bytesIn(spans, gpurt_writtenRange(use), ~SPAN_DIRTY);
  if (is_in_place)
    return 0;
  gpurt_logUses(region, uses, count);
  for (const PollyUse *use = uses; use < uses + count; use++) {
    Range rest = gpurt_neededRange(use);
    for (Span span; gpurt_nextSpan(spans, &rest, SPAN_ABSENT, &span);) {
      gpurt_logCopyIn(FORECAST, span.range.start, span.range.end);
      gpurt_paint(spans, span.range, SPAN_CLEAN);
      in += (double)gpurt_length(span.range);
    }
  }
  for (const PollyUse *use = uses; use < uses + count; use++) {
    out += (double)gpurt_bytesIn(spans, gpurt_writtenRange(use), ~SPAN_DIRTY);
    gpurt_paint(spans, gpurt_writtenRange(use), SPAN_DIRTY);
  }
  return gpurt_copyTime(gpurt_costs(), in) + gpurt_copyTime(gpurt_costs(), out);
}

bool gpurt_forecastCall(Forecast *forecast, PollyRegion *region, double gain, double on_gpu,
                        const PollyUse *uses, uint32_t count) {
  Forecast own = {0};
  forecast = forecast ? forecast : &own;
  if (!wouldOffload(&forecast->spans, gain, uses, count)) {
    for (const PollyUse *use = uses; use < uses + count; use++) {
      gpurt_forecastAccess(forecast, gpurt_neededRange(use), POLLY_HOST_READS);
      gpurt_forecastAccess(forecast, gpurt_writtenRange(use), POLLY_HOST_OVERWRITES);
    }
    return false;
  }
  Figures figures = {.forecast_calls = 1,
                     .forecast_kernel_ns = (uint64_t)on_gpu,
                     .forecast_copy_ns = (uint64_t)place(&forecast->spans, region, uses, count)};
  forecast->bytes = 1;
  for (const PollyUse *use = uses; use < uses + count; use++)
    forecast->bytes += gpurt_length(gpurt_touchedRange(use));
  forecast->misses = 0;
  gpurt_forecastAccess(&own, (Range){0, UINTPTR_MAX}, POLLY_HOST_WRITES);
  gpurt_freeSpans(&own.spans);
  gpurt_countRegion(region, &figures, NULL, NULL);
  return true;
}
