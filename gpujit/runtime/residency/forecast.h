/* What would cross the bus if every call that a GPU speeds up ran on one.
 *
 * An observed process keeps this account beside the real one, and it decides nothing. It shows the
 * cost of a host's line where nothing moves: without a GPU, and where that very line makes the cost
 * model keep the loops on the CPU. */
#ifndef GPURT_FORECAST_H
#define GPURT_FORECAST_H

#include "GPUJIT.h"
#include "residency/coherence.h"

/* All zero, it has nothing on the device. */
typedef struct {
  Spans spans;
  size_t bytes;    /* that the last call used on the device; 0 until there has been one */
  unsigned misses; /* the host's accesses to that data since then */
} Forecast;

/* Enters a call, whose times in nanoseconds are without copies. `forecast` is null for a region
 * that keeps nothing on the device. Returns whether the call would run on the GPU. */
bool gpurt_forecastCall(Forecast *forecast, PollyRegion *region, double gain, double on_gpu,
                        const PollyUse *uses, uint32_t count);
/* Returns whether the run can afford to inspect a call with this estimate for the CPU, which is 0
 * if there is none yet. Otherwise it counts the call as guessed. */
bool gpurt_forecastInspects(PollyRegion *region, double on_cpu);
/* `access` is a POLLY_HOST_ value. */
void gpurt_forecastAccess(Forecast *forecast, Range range, uint32_t access);
void gpurt_forecastCopy(Forecast *forecast, uintptr_t to, Range from);

#endif
