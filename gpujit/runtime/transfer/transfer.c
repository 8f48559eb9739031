/* The entry points that allocate device arrays and copy whole ranges of them. */
#include "transfer/transfer.h"

#include <stdlib.h>

#include "core/process.h"
#include "core/transfer_log.h"
#include "device/thread.h"
#include "device/timer.h"
#include "transfer/pages.h"
#include "transfer/staging.h"

Block *gpurt_takeDeviceBlock(Device *device, size_t bytes) {
  char why[MESSAGE_BYTES];
  Block *block = gpurt_takeBlock(device, MEMORY_DEVICE, bytes, why);
  if (!block)
    gpurt_fail("cannot allocate device memory: %s", why);
  return block;
}

static PollyGPUDevicePtr *allocate(Device *device, size_t bytes) {
  PollyGPUDevicePtr *memory = malloc(sizeof *memory);
  if (!memory) {
    gpurt_fail(OUT_OF_HOST_MEMORY);
    return NULL;
  }
  *memory = (PollyGPUDevicePtr){.device = device, .bytes = bytes};
  if (bytes == 0 || (memory->block = gpurt_takeDeviceBlock(device, bytes)))
    return memory;
  free(memory);
  return NULL;
}

/* A pool seldom needs the driver, so outside a region this does not make the context current. */
static Device *enterPool(const char *entry_point) {
  if (gpurt_thread.region)
    return gpurt_enter(entry_point, NULL);
  gpurt_trace(entry_point);
  char why[MESSAGE_BYTES];
  Device *device;
  if (gpurt_selectedDevice(&device, why) != DEVICE_ACTIVE)
    gpurt_fail("%s: %s", entry_point, why);
  gpurt_flushFigures();
  return device;
}

PollyGPUDevicePtr *polly_allocateMemoryForDevice(long bytes) {
  Device *device = enterPool(__func__);
  if (device && bytes < 0)
    gpurt_fail("%s: the size is negative", __func__);
  return device && bytes >= 0 ? allocate(device, (size_t)bytes) : NULL;
}

void *polly_getDevicePtr(PollyGPUDevicePtr *memory) {
  gpurt_trace(__func__);
  return memory && memory->block ? memory->block->start : NULL;
}

/* Unlike the other calls, this one does its work in a failed region too. */
void polly_freeDeviceMemory(PollyGPUDevicePtr *memory) {
  gpurt_trace(__func__);
  if (!memory)
    return;
  gpurt_settle(memory->device);
  gpurt_returnBlock(memory->snapshot);
  gpurt_returnBlock(memory->block);
  free(memory);
}

Device *gpurt_enterRange(const char *entry_point, PollyGPUDevicePtr *memory, long offset,
                         long bytes) {
  Device *device = gpurt_enter(entry_point, memory ? memory->device : NULL);
  if (!device)
    return NULL;
  if (!memory)
    gpurt_fail("%s: the device memory is null", entry_point);
  else if (bytes != 0 && (offset < 0 || bytes < 0 || (size_t)offset + bytes > memory->bytes))
    gpurt_fail("%s: %ld bytes at offset %ld lie outside the %zu allocated", entry_point, bytes,
               offset, memory->bytes);
  else
    return device;
  gpurt_leave();
  return NULL;
}

static void copyToDevice(const char *entry_point, const char *host, PollyGPUDevicePtr *memory,
                         long offset, long bytes) {
  Device *device = gpurt_enterRange(entry_point, memory, offset, bytes);
  if (!device)
    return;
  /* The copy would wait for kernels anyway; their time is not transfer time. */
  if (bytes != 0 && gpurt_waitForKernels(device)) {
    uint64_t start = gpurt_busyNanoseconds();
    if (gpurt_copyIn(device, gpurt_addressIn(memory->block, offset), host + offset, bytes))
      gpurt_thread.figures.bytes_to_device += bytes;
    gpurt_thread.figures.transfer_ns += gpurt_busyNanoseconds() - start;
    gpurt_logCopyIn(MEASURED, (uintptr_t)host + offset, (uintptr_t)host + offset + bytes);
  }
  gpurt_leave();
}

static void copyToHost(const char *entry_point, PollyGPUDevicePtr *memory, char *host, long offset,
                       long bytes) {
  Device *device = gpurt_enterRange(entry_point, memory, offset, bytes);
  if (!device)
    return;
  /* The host has nothing else to do while kernels run. */
  if (gpurt_thread.kernels_queued) {
    gpurt_markTimer(device);
    gpurt_populate(host + offset, bytes);
  }
  /* A kernel's fault must surface while the program's memory is still untouched. */
  if (bytes != 0 && gpurt_waitForKernels(device)) {
    gpurt_thread.committed = true;
    uint64_t start = gpurt_busyNanoseconds();
    if (gpurt_copyOut(device, host + offset, gpurt_addressIn(memory->block, offset), bytes))
      gpurt_thread.figures.bytes_to_host += bytes;
    gpurt_thread.figures.transfer_ns += gpurt_busyNanoseconds() - start;
    gpurt_logCopyOut(MEASURED, (uintptr_t)host + offset, (uintptr_t)host + offset + bytes);
  }
  gpurt_leave();
}

void polly_copyFromHostToDevice(void *host, PollyGPUDevicePtr *memory, long bytes) {
  copyToDevice(__func__, host, memory, 0, bytes);
}

void polly_copyRangeToDevice(void *host, PollyGPUDevicePtr *memory, long offset, long bytes) {
  copyToDevice(__func__, host, memory, offset, bytes);
}

void polly_copyFromDeviceToHost(PollyGPUDevicePtr *memory, void *host, long bytes) {
  copyToHost(__func__, memory, host, 0, bytes);
}

void polly_copyRangeToHost(PollyGPUDevicePtr *memory, void *host, long offset, long bytes) {
  copyToHost(__func__, memory, host, offset, bytes);
}
