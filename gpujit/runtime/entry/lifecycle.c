/* What happens when the process forks or exits, or a library that holds the runtime is closed. */
#include <stdio.h>

#include "alloc/chunks.h"
#include "alloc/slabs.h"
#include "core/hooks.h"
#include "core/observation.h"
#include "core/process.h"
#include "core/stats.h"
#include "core/thread_pool.h"
#include "core/transfer_log.h"
#include "cost/background.h"
#include "transfer/masks.h"
#include "transfer/staging.h"

void gpurt_prepareFork(void) {
  gpurt_pauseBackground();
  gpurt_lockAll();
  gpurt_copyChunksForChild();
}

void gpurt_resumeParent(void) {
  gpurt_finishChunkCopies(false);
  gpurt_unlockAll();
  gpurt_resumeBackground();
}

void gpurt_startChild(void) {
  gpurt_finishChunkCopies(true);
  gpurt_unlockAll();
  gpurt_noteFork();
  gpurt_resetBackgroundInChild();
  gpurt_restartStatsInChild();
  gpurt_restartTransferLogInChild();
}

/* Programs need not free what they got from malloc, so managed memory that is left is no leak. */
static void checkForLeaks(Device *device) {
  PollyPoolStatus status = gpurt_poolStatus(device, MEMORY_DEVICE);
  if (status.blocks && gpurt_settings()->check_leaks)
    fprintf(stderr, "libGPURuntime: warning: %s: %zu blocks of device memory, %zu bytes in all, "
                    "were never freed\n", device->name, status.blocks, status.used_bytes);
}

static bool isInUse(Device *device) {
  for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
    if (gpurt_poolStatus(device, kind).blocks)
      return true;
  return device->dependants != 0;
}

/* Later destructors, other threads and stdio's last flush may still use memory that is allocated.
 * A context that holds any is left to the end of the process. */
static void closeDevice(Device *device) {
  gpurt_unloadMaskKernel(device);
  gpurt_releaseStaging(device);
  gpurt_releaseEmptySlabs(device);
  gpurt_trimPools(device);
  if (device->retained && !isInUse(device)) {
    device->retained = false;
    if (device->driver->cuDevicePrimaryCtxRelease(device->ordinal) == CUDA_SUCCESS)
      gpurt_debug("   released the context of %s", device->name);
  }
}

void gpurt_closeDown(void) {
  if (gpurt_driverLostToFork() || !gpurt_pauseBackground() || !gpurt_closeDevices())
    return;
  for (Device *device = gpurt_devices(); device; device = device->next)
    closeDevice(device);
  gpurt_stopThreadPool();
}

/* Destructors run after the program's exit handlers, whose regions are therefore counted. */
__attribute__((destructor(101))) void gpurt_shutDown(void) {
  gpurt_pauseBackground();
  gpurt_writeStatsFile();
  gpurt_saveObservation(true);
  gpurt_closeDown();
  for (Device *device = gpurt_devices(); device && !gpurt_driverLostToFork(); device = device->next)
    checkForLeaks(device);
}
