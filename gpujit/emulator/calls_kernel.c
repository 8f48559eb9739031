/* Driver calls for modules and launches, with CUDA's limits. */
#include <stdlib.h>
#include <string.h>

#include "arena.h"
#include "calls.h"
#include "stream.h"

enum { MAX_BLOCK_Z = 64, MAX_GRID_YZ = 65535, MAX_PARAM_BYTES = 4096 };

/* The PTX is never read. A module holds the one kernel that is asked of it. */
struct CUmod_st {
  struct CUfunc_st function;
};

static CUresult noRoom(void) {
  return gpuemu_refuse(CUDA_ERROR_OUT_OF_MEMORY, "the host has no room for a module");
}

CUresult gpuemu_cuModuleLoadDataEx(CUmodule *module, const void *ptx, unsigned option_count,
                                   int *options, void **values) {
  (void)ptx, (void)option_count, (void)options, (void)values;
  if (!(*module = calloc(1, sizeof **module)))
    return noRoom();
  (*module)->function.shared_limit = DEFAULT_SHARED_LIMIT;
  gpuemu_count(COUNT_LIVE_MODULES, 1);
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  *function = &module->function;
  free(module->function.name);
  return (module->function.name = strdup(name)) ? CUDA_SUCCESS : noRoom();
}

CUresult gpuemu_bindTwin(CUfunction function, const PollyKernel *kernel,
                         const PollyKernelVariant *variant) {
  if (!variant || !variant->twin)
    return gpuemu_error(CUDA_ERROR_NO_BINARY_FOR_GPU,
                        "%s has no CPU twin: compile it with -polly-acc-emulate", function->name);
  if (!(function->param_bytes = calloc(kernel->param_count + 1, sizeof(uint32_t))))
    return noRoom();
  size_t total = 0;
  for (uint32_t i = 0; i < kernel->param_count; i++) {
    uint32_t bytes = function->param_bytes[i] = kernel->param_bytes[i];
    total = gpuemu_roundUp(total, bytes % 8 ? bytes & -bytes : 8) + bytes;
  }
  if (total > MAX_PARAM_BYTES)
    return gpuemu_error(CUDA_ERROR_INVALID_VALUE, "%s has %zu bytes of arguments; the limit is %d",
                        function->name, total, MAX_PARAM_BYTES);
  function->twin = variant->twin;
  function->flags = kernel->flags;
  function->param_count = kernel->param_count;
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuModuleUnload(CUmodule module) {
  gpuemu_drain();
  free(module->function.name);
  free(module->function.param_bytes);
  free(module);
  gpuemu_count(COUNT_LIVE_MODULES, -1);
  return CUDA_SUCCESS;
}

CUresult gpuemu_cuFuncSetAttribute(CUfunction function, int attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
      (unsigned)value > gpuemu_sharedLimit())
    return gpuemu_error(CUDA_ERROR_INVALID_VALUE, "%s: attribute %d cannot be set to %d",
                        function->name, attribute, value);
  function->shared_limit = (uint32_t)value;
  return CUDA_SUCCESS;
}

static int blocksPerMultiprocessor(CUfunction function, size_t shared_bytes) {
  if (shared_bytes > function->shared_limit)
    return 0;
  return shared_bytes * BLOCKS_PER_MULTIPROCESSOR > gpuemu_sharedLimit()
             ? 1
             : BLOCKS_PER_MULTIPROCESSOR;
}

CUresult gpuemu_cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function,
                                                            int threads, size_t shared_bytes) {
  if (threads < 1 || threads > MAX_BLOCK_THREADS)
    return gpuemu_error(CUDA_ERROR_INVALID_VALUE, "%s: illegal block of %d threads",
                        function->name, threads);
  *blocks = blocksPerMultiprocessor(function, shared_bytes);
  return CUDA_SUCCESS;
}

static CUresult checkLimits(const Launch *launch) {
  const char *name = launch->function->name;
  const uint32_t *grid = launch->grid, *block = launch->block;
  uint64_t threads = (uint64_t)block[0] * block[1];
  if (threads == 0 || threads > MAX_BLOCK_THREADS || block[2] == 0 || block[2] > MAX_BLOCK_Z ||
      threads * block[2] > MAX_BLOCK_THREADS)
    return gpuemu_error(CUDA_ERROR_INVALID_VALUE, "%s: illegal block of %u x %u x %u threads", name,
                        block[0], block[1], block[2]);
  if (!grid[0] || !grid[1] || !grid[2] || grid[0] > INT32_MAX || grid[1] > MAX_GRID_YZ ||
      grid[2] > MAX_GRID_YZ)
    return gpuemu_error(CUDA_ERROR_INVALID_VALUE, "%s: illegal grid of %u x %u x %u blocks", name,
                        grid[0], grid[1], grid[2]);
  if (launch->shared_bytes > launch->function->shared_limit)
    return gpuemu_error(CUDA_ERROR_INVALID_VALUE, "%s: %u bytes of shared memory; its limit is %u",
                        name, launch->shared_bytes, launch->function->shared_limit);
  unsigned resident =
      MULTIPROCESSORS * blocksPerMultiprocessor(launch->function, launch->shared_bytes);
  if (launch->cooperative && (uint64_t)grid[0] * grid[1] * grid[2] > resident)
    return gpuemu_error(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
                        "%s: the device holds only %u of its blocks at once", name, resident);
  return CUDA_SUCCESS;
}

/* The order of threads follows from the seed and the kernel's own launches, not from what else
 * the process has run, so a failing test fails alone too. */
static CUresult submit(Launch *launch, CUstream stream) {
  CUresult result = checkLimits(launch);
  if (result)
    return result;
  launch->seed = gpuemu_options.seed * 0x9E3779B97F4A7C15u + launch->function->launch_count++;
  return gpuemu_queueLaunch(launch, stream);
}

CUresult gpuemu_cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz,
                               unsigned bx, unsigned by, unsigned bz, unsigned shared_bytes,
                               CUstream stream, void **params, void **extra) {
  (void)extra;
  return submit(&(Launch){function, {gx, gy, gz}, {bx, by, bz}, shared_bytes, false, 0, params},
                stream);
}

CUresult gpuemu_cuLaunchCooperativeKernel(CUfunction function, unsigned gx, unsigned gy,
                                          unsigned gz, unsigned bx, unsigned by, unsigned bz,
                                          unsigned shared_bytes, CUstream stream, void **params) {
  return submit(&(Launch){function, {gx, gy, gz}, {bx, by, bz}, shared_bytes, true, 0, params},
                stream);
}
