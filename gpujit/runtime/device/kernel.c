/* Chooses a kernel's variant and has the driver compile it. */
#include "device/kernel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/process.h"
#include "device/thread.h"

static PollyGPUFunction *newFunction(Device *device, const char *name, char *why) {
  PollyGPUFunction *function = calloc(1, sizeof *function + strlen(name) + 1);
  if (!function) {
    strcpy(why, OUT_OF_HOST_MEMORY);
    return NULL;
  }
  function->device = device;
  strcpy(function->name, name);
  return function;
}

static CUresult compile(const Driver *driver, CUmodule *module, const char *ptx, char *why) {
  char log[MESSAGE_BYTES / 2] = "";
  int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)(sizeof log - 1)};
  CUresult result = driver->cuModuleLoadDataEx(module, ptx, 2, options, values);
  if (!gpurt_succeeded(driver, "cuModuleLoadDataEx", result, why) && *log) {
    size_t used = strlen(why);
    snprintf(why + used, MESSAGE_BYTES - used, ": %s", log);
  }
  return result;
}

/* `kernel` and `variant` are null for PTX that came without a descriptor. */
static CUresult load(PollyGPUFunction *function, const char *ptx, const PollyKernel *kernel,
                     const PollyKernelVariant *variant, char *why) {
  const Driver *driver = function->device->driver;
  CUmodule module;
  CUresult result = compile(driver, &module, ptx, why);
  if (result != CUDA_SUCCESS)
    return result;

  const char *call = "cuModuleGetFunction";
  result = driver->cuModuleGetFunction(&function->function, module, function->name);
  if (result == CUDA_SUCCESS && driver->bindTwin) {
    call = "emulator";
    result = driver->bindTwin(function->function, kernel, variant);
  }
  if (result == CUDA_SUCCESS && function->shared_bytes > DEFAULT_SHARED_LIMIT) {
    call = "cuFuncSetAttribute";
    result = driver->cuFuncSetAttribute(function->function,
                                        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                        (int)function->shared_bytes);
  }
  if (gpurt_succeeded(driver, call, result, why))
    function->module = module;
  else
    driver->cuModuleUnload(module);
  return result;
}

static CUresult loadBestVariant(PollyGPUFunction *function, const PollyKernel *kernel, char *why) {
  const Device *device = function->device;
  CUresult result = CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (function->cooperative && !device->launches_cooperatively) {
    strcpy(why, "the device has no cooperative launches");
    return result;
  }
  snprintf(why, MESSAGE_BYTES, "no variant fits sm_%d with %d bytes of shared memory",
           device->architecture, device->shared_limit);
  for (uint32_t i = kernel->variant_count; i-- > 0;) {
    const PollyKernelVariant *variant = &kernel->variants[i];
    if (variant->architecture > (uint32_t)device->architecture ||
        variant->shared_bytes > (uint32_t)device->shared_limit)
      continue;
    function->shared_bytes = variant->shared_bytes;
    result = load(function, variant->ptx, kernel, variant, why);
    if (result == CUDA_SUCCESS)
      gpurt_debug("   loaded %s for sm_%u", kernel->name, variant->architecture);
    /* An earlier variant may be in a version of PTX that an old driver knows. */
    if (result != CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
      break;
  }
  return result;
}

static bool isPermanent(CUresult result) {
  return result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION ||
         result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_INVALID_IMAGE ||
         result == CUDA_ERROR_JIT_COMPILER_NOT_FOUND;
}

PollyGPUFunction *gpurt_tryKernel(Device *device, const PollyKernel *kernel, char *why) {
  PollyGPUFunction *function = newFunction(device, kernel->name, why);
  if (!function)
    return NULL;
  function->cooperative = kernel->flags & POLLY_KERNEL_COOPERATIVE;
  function->scratch_only = kernel->flags & POLLY_KERNEL_SCRATCH_ONLY;
  CUresult result = loadBestVariant(function, kernel, why);
  if (result == CUDA_SUCCESS || (isPermanent(result) && (function->refusal = strdup(why))))
    return function;
  free(function);
  return NULL;
}

PollyGPUFunction *gpurt_loadKernel(Device *device, const PollyKernel *kernel) {
  char why[MESSAGE_BYTES];
  uint64_t start = gpurt_nanoseconds();
  PollyGPUFunction *function = gpurt_tryKernel(device, kernel, why);
  gpurt_countStartup(start);
  if (!function)
    gpurt_fail("cannot load %s: %s", kernel->name, why);
  return function;
}

PollyGPUFunction *gpurt_loadPtx(Device *device, const char *ptx, const char *name) {
  char why[MESSAGE_BYTES];
  PollyGPUFunction *function = newFunction(device, name, why);
  uint64_t start = gpurt_nanoseconds();
  CUresult result = function ? load(function, ptx, NULL, NULL, why) : CUDA_ERROR_OUT_OF_MEMORY;
  gpurt_countStartup(start);
  if (result == CUDA_SUCCESS)
    return function;
  free(function);
  gpurt_fail("cannot load %s: %s", name, why);
  return NULL;
}

static const char *appendText(char **end, const char *text) {
  const char *start = *end;
  *end = stpcpy(*end, text) + 1;
  return start;
}

PollyKernel *gpurt_copyKernel(const PollyKernel *kernel) {
  size_t bytes = sizeof *kernel + kernel->param_count * sizeof(uint32_t) + strlen(kernel->name) + 1;
  for (uint32_t i = 0; i < kernel->variant_count; i++)
    bytes += sizeof(PollyKernelVariant) + strlen(kernel->variants[i].ptx) + 1;
  PollyKernel *copy = malloc(bytes);
  if (!copy)
    return NULL;
  PollyKernelVariant *variants = (PollyKernelVariant *)(copy + 1);
  uint32_t *param_bytes = (uint32_t *)(variants + kernel->variant_count);
  char *end = (char *)(param_bytes + kernel->param_count);
  for (uint32_t i = 0; i < kernel->variant_count; i++) {
    variants[i] = kernel->variants[i];
    variants[i].ptx = appendText(&end, variants[i].ptx);
  }
  for (uint32_t i = 0; i < kernel->param_count; i++)
    param_bytes[i] = kernel->param_bytes[i];
  *copy = *kernel;
  copy->name = appendText(&end, kernel->name);
  copy->variants = variants;
  copy->param_bytes = param_bytes;
  return copy;
}

/* Failures are ignored: at exit the driver may have shut down first, and taken the module along. */
void gpurt_unloadKernel(PollyGPUFunction *function) {
  char why[MESSAGE_BYTES];
  Activation activation;
  if (function->module && gpurt_activate(&activation, function->device, why)) {
    function->device->driver->cuStreamSynchronize(NULL);
    function->device->driver->cuModuleUnload(function->module);
    gpurt_deactivate(&activation);
  }
  free(function->refusal);
  free(function);
}
