#include "control.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "private.h"

enum { NEVER = 0, ALWAYS = -1 };

static const char *const counter_names[COUNTER_COUNT] = {
#define X(name, suffix, parameters) [COUNT_##name] = #name,
    DRIVER_CALLS(X)
#undef X
    [COUNT_KERNEL] = "kernel",
    [COUNT_ERRORS] = "errors",
    [COUNT_LIVE_MODULES] = "live_modules",
    [COUNT_LIVE_DEVICE_ALLOCATIONS] = "live_device_allocations",
    [COUNT_LIVE_HOST_ALLOCATIONS] = "live_host_allocations",
    [COUNT_LIVE_REGISTRATIONS] = "live_registrations",
    [COUNT_LIVE_STREAMS] = "live_streams",
    [COUNT_LIVE_EVENTS] = "live_events",
    [COUNT_LIVE_CONTEXTS] = "live_contexts",
};

Options gpuemu_options;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_long counters[COUNTER_COUNT];
static long calls_until_failure[COUNTER_COUNT]; /* or NEVER, or ALWAYS */
static _Thread_local char detail[DETAIL_BYTES];

void gpuemu_lock(void) { pthread_mutex_lock(&lock); }

void gpuemu_unlock(void) { pthread_mutex_unlock(&lock); }

static int findCounter(const char *name, size_t length) {
  for (int i = 0; i < COUNTER_COUNT; i++)
    if (strlen(counter_names[i]) == length && strncmp(counter_names[i], name, length) == 0)
      return i;
  return -1;
}

/* `faults` is name[:nth], any number of times, with commas between. */
static bool setFaults(const char *faults) {
  long parsed[COUNTER_COUNT] = {NEVER};
  for (const char *at = faults; at && *at; at += *at == ',') {
    size_t length = strcspn(at, ":,");
    int counter = findCounter(at, length);
    if (counter < 0 || counter > COUNT_KERNEL)
      return false;
    at += length;
    parsed[counter] = ALWAYS;
    if (*at == ':') {
      char *end;
      parsed[counter] = strtol(at + 1, &end, 10);
      if (parsed[counter] < 1 || (*end && *end != ','))
        return false;
      at = end;
    }
  }
  memcpy(calls_until_failure, parsed, sizeof parsed);
  return true;
}

/* An unchanged variable is not applied again: that would undo polly_privateEmulatorFail. */
static bool readFaults(void) {
  static char *applied;
  const char *faults = getenv("POLLY_EMULATOR_FAIL");
  if (strcmp(faults ? faults : "", applied ? applied : "") == 0)
    return true;
  if (!setFaults(faults)) {
    gpuemu_refuse(CUDA_ERROR_INVALID_VALUE,
                  "POLLY_EMULATOR_FAIL is '%s'; it takes NAME[:NTH], where NAME is a driver call "
                  "or 'kernel'", faults);
    return false;
  }
  free(applied);
  applied = faults ? strdup(faults) : NULL;
  return true;
}

/* Leaves `value` as it is when the variable is not set. */
static bool readNumber(const char *variable, unsigned long long low, unsigned long long high,
                       unsigned long long *value) {
  const char *text = getenv(variable);
  if (!text || !*text)
    return true;
  char *end;
  errno = 0;
  *value = strtoull(text, &end, 10);
  if (!*end && !errno && *text != '-' && low <= *value && *value <= high)
    return true;
  gpuemu_refuse(CUDA_ERROR_INVALID_VALUE, "%s is '%s'; it takes a number from %llu to %llu",
                variable, text, low, high);
  return false;
}

CUresult gpuemu_configure(void) {
  unsigned long long seed = 1, architecture = 90, pageable = 0, mebibytes = 8192, alignment = 1;
  unsigned long long devices = 1, start = 0, watchdog = 0;
  if (!readNumber("POLLY_EMULATOR_SEED", 0, UINT64_MAX, &seed) ||
      !readNumber("POLLY_EMULATOR_ARCH", 30, MAX_ARCHITECTURE, &architecture) ||
      !readNumber("POLLY_EMULATOR_DEVICES", 1, MAX_DEVICES, &devices) ||
      !readNumber("POLLY_EMULATOR_PAGEABLE", 0, 1, &pageable) ||
      !readNumber("POLLY_EMULATOR_WATCHDOG", 0, 1, &watchdog) ||
      !readNumber("POLLY_EMULATOR_MEMORY", 1, 32768, &mebibytes) ||
      !readNumber("POLLY_EMULATOR_START_MS", 0, 60000, &start) ||
      !readNumber("POLLY_EMULATOR_ALIGN", 1, 4096, &alignment) || !readFaults())
    return CUDA_ERROR_INVALID_VALUE;
  if (alignment & (alignment - 1))
    return gpuemu_refuse(CUDA_ERROR_INVALID_VALUE, "POLLY_EMULATOR_ALIGN is not a power of two");
  gpuemu_options =
      (Options){seed, architecture, devices, pageable, watchdog, mebibytes << 20, alignment, start};
  return CUDA_SUCCESS;
}

bool gpuemu_startsSlowly(void) {
  static atomic_int answer = -1;
  if (answer < 0) {
    const char *text = getenv("POLLY_EMULATOR_START_MS");
    answer = text && atoi(text) > 0;
  }
  return answer;
}

void gpuemu_count(Counter counter, long change) { counters[counter] += change; }

bool gpuemu_shouldFail(Counter counter) {
  gpuemu_count(counter, 1);
  long *left = &calls_until_failure[counter];
  return *left == ALWAYS || (*left != NEVER && --*left == 0);
}

CUresult gpuemu_refuse(CUresult code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(detail, sizeof detail, format, arguments);
  va_end(arguments);
  return code;
}

CUresult gpuemu_error(CUresult code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(detail, sizeof detail, format, arguments);
  va_end(arguments);
  gpuemu_count(COUNT_ERRORS, 1);
  fprintf(stderr, "polly emulator: error: %s\n", detail);
  return code;
}

const char *gpuemu_explain(void) { return detail; }

long polly_privateEmulatorCount(const char *name) {
  int counter = findCounter(name, strlen(name));
  return counter < 0 ? -1 : counters[counter];
}

int polly_privateEmulatorFail(const char *faults) {
  gpuemu_lock();
  bool valid = setFaults(faults);
  gpuemu_unlock();
  return valid ? 0 : -1;
}
