#include "timer.h"

#include <stdlib.h>

#include "process.h"
#include "thread.h"

typedef struct Timer {
  Device *device;
  CUevent start, stop;
  bool marked;
  struct Timer *next;
} Timer;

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

void gpurt_finishTimer(Device *device) {
  Timer *timer = gpurt_thread.timer;
  if (!timer)
    return;
  float milliseconds;
  if (timer->marked && timer->device == device &&
      device->driver->cuEventElapsedTime(&milliseconds, timer->start, timer->stop) == CUDA_SUCCESS)
    gpurt_thread.figures.device_ns += (uint64_t)(milliseconds * 1e6);
  gpurt_thread.timer = NULL;
  returnTimer(timer);
}
