#include "device/timer.h"

#include <stdlib.h>

#include "core/process.h"
#include "device/thread.h"

typedef struct Timer {
  Device *device;
  CUevent start, stop;
  bool marked;
  PollyRegion *region; /* while it is deferred */
  struct Timer *next;
} Timer;

static _Thread_local Timer *deferred;
static _Thread_local unsigned deferred_count;

static Timer *createTimer(Device *device) {
  const Driver *driver = device->driver;
  Timer *timer = calloc(1, sizeof *timer);
  if (timer && driver->cuEventCreate(&timer->start, CU_EVENT_DEFAULT) == CUDA_SUCCESS) {
    timer->device = device;
    if (driver->cuEventCreate(&timer->stop, CU_EVENT_DEFAULT) == CUDA_SUCCESS)
      return timer;
    driver->cuEventDestroy(timer->start);
  }
  free(timer);
  return NULL;
}

static Timer *takeTimer(Device *device) {
  gpurt_lock(LOCK_TIMERS);
  Timer *timer = device->spare_timers;
  if (timer)
    device->spare_timers = timer->next;
  gpurt_unlock(LOCK_TIMERS);
  return timer ? timer : createTimer(device);
}

static void returnTimer(Timer *timer) {
  timer->marked = false;
  gpurt_lock(LOCK_TIMERS);
  timer->next = timer->device->spare_timers;
  timer->device->spare_timers = timer;
  gpurt_unlock(LOCK_TIMERS);
}

void gpurt_startTimer(Device *device) {
  if (gpurt_thread.timer)
    gpurt_thread.timer->marked = false;
  if (gpurt_thread.timer || !gpurt_collectingTimes())
    return;
  Timer *timer = takeTimer(device);
  if (timer && device->driver->cuEventRecord(timer->start, NULL) == CUDA_SUCCESS)
    gpurt_thread.timer = timer;
  else if (timer)
    returnTimer(timer);
}

void gpurt_markTimer(Device *device) {
  Timer *timer = gpurt_thread.timer;
  if (timer && timer->device == device && !timer->marked)
    timer->marked = device->driver->cuEventRecord(timer->stop, NULL) == CUDA_SUCCESS;
}

static uint64_t elapsed(const Timer *timer) {
  float milliseconds;
  bool is_known = timer->marked && timer->device->driver->cuEventElapsedTime(
                                       &milliseconds, timer->start, timer->stop) == CUDA_SUCCESS;
  return is_known ? (uint64_t)(milliseconds * 1e6) : 0;
}

void gpurt_finishTimer(Device *device) {
  Timer *timer = gpurt_thread.timer;
  if (!timer)
    return;
  if (timer->device == device)
    gpurt_thread.figures.device_ns += elapsed(timer);
  gpurt_thread.timer = NULL;
  returnTimer(timer);
}

unsigned gpurt_deferTimer(Device *device, PollyRegion *region) {
  Timer *timer = gpurt_thread.timer;
  if (timer && timer->device == device) {
    gpurt_markTimer(device);
    gpurt_thread.timer = NULL;
    timer->region = region;
    timer->next = deferred;
    deferred = timer;
    deferred_count++;
  }
  return deferred_count;
}

void gpurt_finishDeferredTimers(void) {
  for (Timer *timer; (timer = deferred); returnTimer(timer)) {
    deferred = timer->next;
    gpurt_countRegion(timer->region, &(Figures){.device_ns = elapsed(timer)}, NULL, NULL);
  }
  deferred_count = 0;
}
