/* The entry points for contexts, kernels and launches. All work goes to the default stream. */
#include <string.h>

#include "core/process.h"
#include "device/kernel.h"
#include "device/samples.h"
#include "device/thread.h"
#include "device/timer.h"

static PollyGPUContext *initContext(const char *entry_point) {
  Device *device = gpurt_enter(entry_point, NULL);
  if (device)
    gpurt_leave();
  return (PollyGPUContext *)device;
}

PollyGPUContext *polly_initContext(void) { return initContext(__func__); }

PollyGPUContext *polly_initContextCUDA(void) { return initContext(__func__); }

void polly_freeContext(PollyGPUContext *context) {
  (void)context;
  gpurt_trace(__func__);
}

static bool sameText(const char *a, const char *b) { return a == b || strcmp(a, b) == 0; }

/* Host loops launch kernels in turn, so the search starts at the last one found. */
static PollyGPUFunction *regionKernel(Thread *thread, const char *ptx, const char *name) {
  const PollyRegion *region = thread->region;
  for (uint32_t i = 0, at = thread->last_kernel; i < region->kernel_count; i++, at++) {
    if (at >= region->kernel_count)
      at = 0;
    const PollyKernel *kernel = &region->module->kernels[region->first_kernel + at];
    if (sameText(kernel->name, name) && sameText(kernel->variants[0].ptx, ptx)) {
      thread->last_kernel = at;
      return gpurt_kernelAt(thread->kernels, region->first_kernel + at);
    }
  }
  gpurt_fail("polly_getKernel: %s is not one of the region's kernels", name);
  return NULL;
}

PollyGPUFunction *polly_getKernel(const char *ptx, const char *name) {
  Device *device = gpurt_enter(__func__, NULL);
  if (!device)
    return NULL;
  Thread *thread = &gpurt_thread;
  PollyGPUFunction *function =
      thread->region ? regionKernel(thread, ptx, name) : gpurt_acquireByContent(device, ptx, name);
  gpurt_leave();
  return function;
}

void polly_freeKernel(PollyGPUFunction *kernel) {
  gpurt_trace(__func__);
  if (kernel && kernel->entry)
    gpurt_releaseByContent(kernel);
}

/* How many blocks of this size the device holds at once; 0 after gpurt_fail. */
static unsigned residentBlocks(PollyGPUFunction *kernel, unsigned threads) {
  uint64_t known = kernel->residency;
  if (known && known >> 32 == threads)
    return (uint32_t)known;
  int each;
  if (!CALL(kernel->device, cuOccupancyMaxActiveBlocksPerMultiprocessor, &each, kernel->function,
            (int)threads, kernel->shared_bytes))
    return 0;
  if (each == 0) {
    gpurt_fail("cannot launch %s: a block of %u threads does not fit", kernel->name, threads);
    return 0;
  }
  unsigned blocks = (unsigned)(each * kernel->device->multiprocessors);
  kernel->residency = (uint64_t)threads << 32 | blocks;
  return blocks;
}

/* A context may have fewer multiprocessors than its device reports, as under MPS. The kernel works
 * with any number of blocks. */
static CUresult launchCooperatively(PollyGPUFunction *kernel, unsigned blocks,
                                    const unsigned block[3], void **params) {
  for (;; blocks /= 2) {
    CUresult result = kernel->device->driver->cuLaunchCooperativeKernel(
        kernel->function, blocks, 1, 1, block[0], block[1], block[2], kernel->shared_bytes, NULL,
        params);
    if (result != CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE || blocks == 1)
      return result;
    kernel->residency = (uint64_t)(block[0] * block[1] * block[2]) << 32 | blocks / 2;
  }
}

static bool submit(PollyGPUFunction *kernel, const unsigned grid[3], const unsigned block[3],
                   void **params) {
  const Driver *driver = kernel->device->driver;
  char why[MESSAGE_BYTES];
  bool queued;
  if (kernel->cooperative) {
    if (grid[1] != 1 || grid[2] != 1)
      return gpurt_fail("cannot launch %s: a cooperative grid has one dimension", kernel->name);
    unsigned resident = residentBlocks(kernel, block[0] * block[1] * block[2]);
    if (!resident)
      return false;
    CUresult result =
        launchCooperatively(kernel, grid[0] < resident ? grid[0] : resident, block, params);
    queued = gpurt_succeeded(driver, "cuLaunchCooperativeKernel", result, why);
  } else {
    queued = TRY(driver, why, cuLaunchKernel, kernel->function, grid[0], grid[1], grid[2],
                 block[0], block[1], block[2], kernel->shared_bytes, NULL, params, NULL);
  }
  return queued || gpurt_fail("cannot launch %s: %s", kernel->name, why);
}

static void launch(const char *entry_point, PollyGPUFunction *kernel, const unsigned grid[3],
                   const unsigned block[3], void **params) {
  Device *device = gpurt_enter(entry_point, kernel ? kernel->device : NULL);
  if (!device)
    return;
  if (!kernel) {
    gpurt_fail("%s: the kernel is null", entry_point);
  } else if (grid[0] && grid[1] && grid[2]) {
    gpurt_startTimer(device);
    gpurt_sampleLaunch(device);
    if (submit(kernel, grid, block, params)) {
      Thread *thread = &gpurt_thread;
      thread->kernels_queued = true;
      gpurt_noteQueuedWork(device);
      thread->figures.launches++;
      if (thread->region && thread->managed && !kernel->scratch_only)
        thread->committed = true;
    }
  }
  gpurt_leave();
}

void polly_launchKernel(PollyGPUFunction *kernel, unsigned grid_x, unsigned grid_y,
                        unsigned block_x, unsigned block_y, unsigned block_z, void **params) {
  launch(__func__, kernel, (unsigned[]){grid_x, grid_y, 1},
         (unsigned[]){block_x, block_y, block_z}, params);
}

void polly_launchKernel3D(PollyGPUFunction *kernel, unsigned grid_x, unsigned grid_y,
                          unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                          void **params) {
  launch(__func__, kernel, (unsigned[]){grid_x, grid_y, grid_z},
         (unsigned[]){block_x, block_y, block_z}, params);
}

/* Outside a region this stands for cudaDeviceSynchronize: it waits for everyone's work, and has
 * nothing to wait for when there is no device. */
static void synchronizeContext(Thread *thread) {
  char why[MESSAGE_BYTES];
  if (gpurt_activateSelected(&thread->active, why) == DEVICE_UNUSABLE)
    gpurt_fatal(why);
  Device *device = thread->active.device;
  if (device && gpurt_waitForKernels(device))
    gpurt_check(device->driver, "cuCtxSynchronize", device->driver->cuCtxSynchronize());
  gpurt_leave();
}

void polly_synchronizeDevice(void) {
  gpurt_trace(__func__);
  Thread *thread = &gpurt_thread;
  /* A failed region waits too, so that no kernel is writing what the host is about to read. */
  if (thread->region)
    gpurt_waitForKernels(thread->active.device);
  else
    synchronizeContext(thread);
}
