#include "device/thread.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/hooks.h"
#include "core/process.h"
#include "device/samples.h"
#include "device/timer.h"
#include "private.h"

_Thread_local Thread gpurt_thread;

Device *gpurt_enter(const char *entry_point, Device *device) {
  gpurt_trace(entry_point);
  Thread *thread = &gpurt_thread;
  if (thread->region) {
    if (device && device != thread->active.device)
      gpurt_fail("%s: the handle belongs to another device than the region's", entry_point);
    return thread->failed ? NULL : thread->active.device;
  }
  char why[MESSAGE_BYTES];
  if (device ? !gpurt_activate(&thread->active, device, why)
             : gpurt_activateSelected(&thread->active, why) != DEVICE_ACTIVE)
    gpurt_fail("%s: %s", entry_point, why);
  return thread->active.device;
}

void gpurt_leave(void) {
  if (gpurt_thread.region)
    return;
  gpurt_deactivate(&gpurt_thread.active);
  gpurt_flushFigures();
}

bool gpurt_fail(const char *format, ...) {
  char message[MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);

  Thread *thread = &gpurt_thread;
  if (!thread->region) {
    gpurt_fatal(message);
  } else if (!thread->failed) {
    thread->failed = true;
    strcpy(thread->failure, message);
  }
  return false;
}

void gpurt_fatal(const char *message) {
  if (gpurt_thread.keeps_errors) {
    gpurt_keepError(message);
    return;
  }
  fprintf(stderr, "libGPURuntime: error: %s\n", message);
  exit(EXIT_FAILURE);
}

void gpurt_keepError(const char *message) {
  Thread *thread = &gpurt_thread;
  if (!thread->has_kept_error)
    snprintf(thread->kept_error, sizeof thread->kept_error, "%s", message);
  thread->has_kept_error = true;
}

void polly_privateKeepErrors(int on) { gpurt_thread.keeps_errors = on; }

const char *polly_privateTakeError(void) {
  Thread *thread = &gpurt_thread;
  const char *message = thread->has_kept_error ? thread->kept_error : NULL;
  thread->has_kept_error = false;
  return message;
}

int gpurt_refuse(int status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(gpurt_thread.last_error, MESSAGE_BYTES, format, arguments);
  va_end(arguments);
  return status;
}

const char *polly_lastError(void) { return gpurt_thread.last_error; }

bool gpurt_check(const Driver *driver, const char *call, CUresult result) {
  char why[MESSAGE_BYTES];
  return gpurt_succeeded(driver, call, result, why) || gpurt_fail("%s", why);
}

static bool waitForStream(Thread *thread, Device *device) {
  uint64_t queued = device->work_queued;
  bool had_kernels = thread->kernels_queued;
  if (had_kernels)
    gpurt_markTimer(device);
  thread->kernels_queued = thread->work_queued = false;
  char why[MESSAGE_BYTES];
  bool ran = TRY(device->driver, why, cuStreamSynchronize, NULL);
  device->work_done = queued;
  if (had_kernels)
    gpurt_sampleCompletion();
  gpurt_closeBacklog(device, ran ? NULL : why);
  if (!ran)
    gpurt_fail("%s", why);
  if (!thread->region)
    gpurt_finishTimer(device);
  return ran;
}

bool gpurt_waitForKernels(Device *device) {
  Thread *thread = &gpurt_thread;
  return !thread->kernels_queued || waitForStream(thread, device);
}

void gpurt_noteQueuedWork(Device *device) {
  if (gpurt_thread.region)
    gpurt_thread.work_queued = true;
  else
    device->work_queued++;
}

void gpurt_settle(Device *device) {
  Thread *thread = &gpurt_thread;
  if (device == thread->active.device) {
    if (thread->work_queued || device->work_queued != device->work_done)
      waitForStream(thread, device);
  } else if (device->work_queued != device->work_done) {
    char why[MESSAGE_BYTES];
    Activation activation;
    if (gpurt_activate(&activation, device, why))
      waitForStream(thread, device);
    else if (gpurt_isUsable(device))
      gpurt_fail("%s", why);
    gpurt_deactivate(&activation);
    gpurt_flushFigures();
  }
}

void gpurt_settleQuietly(Device *device) {
  char why[MESSAGE_BYTES];
  Activation activation;
  if (device->work_queued != device->work_done && gpurt_activate(&activation, device, why)) {
    device->driver->cuStreamSynchronize(NULL);
    gpurt_deactivate(&activation);
  }
}

uint64_t gpurt_busyNanoseconds(void) {
  return gpurt_nanoseconds() - gpurt_thread.figures.startup_ns;
}

void gpurt_countStartup(uint64_t start) {
  gpurt_thread.figures.startup_ns += gpurt_nanoseconds() - start;
}

void gpurt_flushFigures(void) {
  Thread *thread = &gpurt_thread;
  if (thread->region || memcmp(&thread->figures, &(Figures){0}, sizeof(Figures)) == 0)
    return;
  gpurt_countOutsideRegion(&thread->figures);
  thread->figures = (Figures){0};
}
