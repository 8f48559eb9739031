/* The emulator's settings, counters, injected faults and error reports, and its one lock. */
#ifndef GPUEMU_CONTROL_H
#define GPUEMU_CONTROL_H

#include "core/driver.h"

typedef struct {
  uint64_t seed;
  unsigned architecture, devices;
  bool pageable, watchdog;
  size_t memory_bytes, alignment;
  unsigned start_milliseconds;
} Options;

enum { MAX_ARCHITECTURE = 199, MAX_DEVICES = 16 };

extern Options gpuemu_options;

/* What can be counted and made to fail: each driver call, and each run of a kernel. */
typedef enum {
#define X(name, suffix, parameters) COUNT_##name,
  DRIVER_CALLS(X)
#undef X
  COUNT_KERNEL,
  /* These are only counted. */
  COUNT_ERRORS,
  COUNT_LIVE_MODULES,
  COUNT_LIVE_DEVICE_ALLOCATIONS,
  COUNT_LIVE_HOST_ALLOCATIONS,
  COUNT_LIVE_REGISTRATIONS,
  COUNT_LIVE_STREAMS,
  COUNT_LIVE_EVENTS,
  COUNT_LIVE_CONTEXTS,
  COUNTER_COUNT
} Counter;

/* Every driver call, and so every kernel, runs under this lock. */
void gpuemu_lock(void);
void gpuemu_unlock(void);

/* Reads the POLLY_EMULATOR_* variables. */
CUresult gpuemu_configure(void);

void gpuemu_count(Counter counter, long change);
/* Counts an occurrence, and answers whether it has been told to fail. */
bool gpuemu_shouldFail(Counter counter);

/* Both answer `code`, and leave the message for gpuemu_explain. gpuemu_error is for mistakes in
 * the caller or its kernels: it also prints, since a fallback to the CPU would hide them. */
__attribute__((format(printf, 2, 3))) CUresult gpuemu_refuse(CUresult code, const char *, ...);
__attribute__((format(printf, 2, 3))) CUresult gpuemu_error(CUresult code, const char *, ...);
const char *gpuemu_explain(void);

enum { DETAIL_BYTES = 512 };

#endif
