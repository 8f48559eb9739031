/* Driver calls for the device, its contexts, waiting and events. */
#include <stdlib.h>
#include <time.h>

#include "calls.h"
#include "stream.h"

enum { MAX_CONTEXT_DEPTH = 16 };

/* One for each kind of device that the options can describe: when they change, the runtime sees
 * another context, and asks again what its device can do. */
static struct CUctx_st {
  CUdevice device;
} contexts[MAX_ARCHITECTURE + 1][2][MAX_DEVICES];

static _Thread_local CUcontext context_stack[MAX_CONTEXT_DEPTH];
static _Thread_local int context_depth;

bool gpuemu_hasContext(void) { return context_depth > 0; }

CUdevice gpuemu_currentDevice(void) { return context_stack[context_depth - 1]->device; }

unsigned gpuemu_sharedLimit(void) {
  unsigned architecture = gpuemu_options.architecture;
  unsigned kibibytes = architecture < 70                          ? 48
                       : architecture < 75                        ? 96
                       : architecture < 80                        ? 64
                       : architecture == 80 || architecture == 87 ? 163
                       : architecture < 90 || architecture >= 120 ? 99
                                                                  : MAX_SHARED_BYTES / 1024;
  return kibibytes * 1024;
}

/* As with CUDA, the driver and its context each take a part of the start-up. */
static void takeHalfOfStartUp(void) {
  long microseconds = 500L * gpuemu_options.start_milliseconds;
  struct timespec left = {microseconds / 1000000, microseconds % 1000000 * 1000};
  while (microseconds && nanosleep(&left, &left) != 0)
    continue;
}

CUresult gpuemu_cuInit(unsigned flags) {
  takeHalfOfStartUp();
  return flags ? gpuemu_error(CUDA_ERROR_INVALID_VALUE, "cuInit takes no flags") : CUDA_SUCCESS;
}

CUresult gpuemu_cuGetErrorName(CUresult code, const char **name) {
#define NAMED(error)                                                                              \
  case error:                                                                                     \
    *name = #error;                                                                               \
    return CUDA_SUCCESS
  switch (code) {
    NAMED(CUDA_ERROR_INVALID_VALUE);
    NAMED(CUDA_ERROR_OUT_OF_MEMORY);
    NAMED(CUDA_ERROR_INVALID_DEVICE);
    NAMED(CUDA_ERROR_INVALID_CONTEXT);
    NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU);
    NAMED(CUDA_ERROR_NOT_READY);
    NAMED(CUDA_ERROR_ILLEGAL_ADDRESS);
    NAMED(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    NAMED(CUDA_ERROR_LAUNCH_FAILED);
    NAMED(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
    NAMED(CUDA_ERROR_UNKNOWN);
  }
#undef NAMED
  return CUDA_ERROR_INVALID_VALUE;
}

static CUresult checkDevice(CUdevice device) {
  if ((unsigned)device < gpuemu_options.devices)
    return CUDA_SUCCESS;
  return gpuemu_refuse(CUDA_ERROR_INVALID_DEVICE, "the emulator has no device %d", device);
}

CUresult gpuemu_cuDeviceGetCount(int *count) {
  *count = (int)gpuemu_options.devices;
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return checkDevice(ordinal);
}

static bool isAboutHardware(int attribute) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
  case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
  case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
  case CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO:
  case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
  case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
  case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
    return true;
  default:
    return false;
  }
}

CUresult gpuemu_cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
  int architecture = (int)gpuemu_options.architecture;
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    *value = architecture / 10;
  else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
    *value = architecture % 10;
  else if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    *value = MULTIPROCESSORS;
  else if (attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
    *value = (int)gpuemu_sharedLimit();
  else if (attribute == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)
    *value = gpuemu_options.pageable;
  else if (attribute == CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)
    *value = gpuemu_options.watchdog;
  else if (attribute == CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH ||
           attribute == CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)
    *value = architecture >= 60;
  else if (isAboutHardware(attribute))
    return gpuemu_refuse(CUDA_ERROR_INVALID_VALUE, "the emulator has no clocks and no bus");
  else
    return gpuemu_error(CUDA_ERROR_INVALID_VALUE, "unknown device attribute %d", attribute);
  return checkDevice(device);
}

CUresult gpuemu_cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  *bytes = gpuemu_options.memory_bytes;
  return checkDevice(device);
}

CUresult gpuemu_cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  CUresult result = checkDevice(device);
  if (result)
    return result;
  takeHalfOfStartUp();
  *context = &contexts[gpuemu_options.architecture][gpuemu_options.pageable][device];
  (*context)->device = device;
  gpuemu_count(COUNT_LIVE_CONTEXTS, 1);
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuDevicePrimaryCtxRelease(CUdevice device) {
  (void)device;
  gpuemu_count(COUNT_LIVE_CONTEXTS, -1);
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuCtxGetCurrent(CUcontext *context) {
  *context = context_depth ? context_stack[context_depth - 1] : NULL;
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuCtxGetDevice(CUdevice *device) {
  *device = gpuemu_currentDevice();
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuCtxGetId(CUcontext context, unsigned long long *id) {
  *id = (uintptr_t)context;
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuCtxPushCurrent(CUcontext context) {
  if (context_depth == MAX_CONTEXT_DEPTH)
    return gpuemu_error(CUDA_ERROR_INVALID_CONTEXT, "contexts are pushed and never popped");
  context_stack[context_depth++] = context;
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuCtxPopCurrent(CUcontext *context) {
  *context = context_stack[--context_depth];
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuCtxSynchronize(void) {
  CUresult result = gpuemu_drain();
  gpuemu_forgetFault();
  return result;
}

/* All streams share one queue. The order of submission is one that CUDA allows, since an event is
 * recorded before it is waited for. */
CUresult gpuemu_cuStreamCreate(CUstream *stream, unsigned flags) {
  (void)flags;
  if (!(*stream = malloc(1)))
    return gpuemu_refuse(CUDA_ERROR_OUT_OF_MEMORY, "no room for a stream");
  gpuemu_count(COUNT_LIVE_STREAMS, 1);
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuStreamDestroy(CUstream stream) {
  free(stream);
  gpuemu_count(COUNT_LIVE_STREAMS, -1);
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  (void)stream, (void)flags;
  if (!event->recorded)
    return gpuemu_error(CUDA_ERROR_INVALID_VALUE, "waiting for an event that was never recorded");
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuStreamSynchronize(CUstream stream) {
  CUresult result = gpuemu_cuCtxSynchronize();
  return stream && !result ? gpuemu_takeStreamFault(stream) : result;
}

CUresult gpuemu_cuEventCreate(CUevent *event, unsigned flags) {
  (void)flags;
  if (!(*event = calloc(1, sizeof **event)))
    return gpuemu_refuse(CUDA_ERROR_OUT_OF_MEMORY, "no room for an event");
  gpuemu_count(COUNT_LIVE_EVENTS, 1);
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuEventQuery(CUevent event) {
  if (event->recorded && !event->complete)
    return gpuemu_refuse(CUDA_ERROR_NOT_READY, "the stream has not reached the event");
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuEventSynchronize(CUevent event) {
  if (event->recorded && !event->complete)
    gpuemu_drain();
  if (event->recorded && !event->complete)
    return gpuemu_refuse(CUDA_ERROR_LAUNCH_FAILED, "the work before the event failed");
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuEventRecord(CUevent event, CUstream stream) {
  return gpuemu_queueEvent(event, stream);
}

CUresult gpuemu_cuEventElapsedTime(float *milliseconds, CUevent start, CUevent stop) {
  if (!start->complete || !stop->complete)
    return gpuemu_refuse(CUDA_ERROR_NOT_READY, "the stream has not reached the event");
  *milliseconds = (float)(int64_t)(stop->nanoseconds - start->nanoseconds) / 1e6f;
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuEventDestroy(CUevent event) {
  gpuemu_drain();
  free(event);
  gpuemu_count(COUNT_LIVE_EVENTS, -1);
  return CUDA_SUCCESS;
}
