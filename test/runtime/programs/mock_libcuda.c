/* A libcuda.so.1 that hands its calls to the emulator in the test program, so that the runtime's
 * path for real drivers runs without a GPU. Every kernel is the scaling kernel, but the runtime's
 * own is refused. */
#include <unistd.h>

#include "driver.h"
#include "harness.h"

static CUresult loadModule(CUmodule *module, const void *ptx, unsigned count, int *options,
                           void **values) {
  if (strncmp(ptx, ".version", 8) == 0)
    return gpuemu_driver()->cuModuleLoadDataEx(module, ptx, count, options, values);
  for (unsigned i = 0; i < count; i++)
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
      strcpy(values[i], "ptxas application ptx input, line 1; fatal");
  fputs("mock: refused PTX\n", stderr);
  return CUDA_ERROR_INVALID_PTX;
}

static CUresult getFunction(CUfunction *function, CUmodule module, const char *name) {
  if (strncmp(name, "gpurt_", 6) == 0)
    return CUDA_ERROR_INVALID_IMAGE;
  Program program;
  describe(&program, NULL, scaleTwin, 0, 0);
  CUresult result = gpuemu_driver()->cuModuleGetFunction(function, module, name);
  return result ? result : gpuemu_driver()->bindTwin(*function, &program.kernel, &program.variant);
}

static CUresult initialise(unsigned flags) {
  static _Atomic pid_t first_user;
  if (!first_user)
    first_user = getpid();
  return first_user == getpid() ? gpuemu_driver()->cuInit(flags) : CUDA_ERROR_NOT_INITIALIZED;
}

static Driver mock(void) {
  Driver driver = *gpuemu_driver();
  driver.cuInit = initialise;
  driver.cuModuleLoadDataEx = loadModule;
  driver.cuModuleGetFunction = getFunction;
  return driver;
}

/* dlsym answers what the resolver of an indirect function does. */
#define X(name, suffix, parameters)                                                               \
  __attribute__((used)) static CUresult(*resolve_##name(void)) parameters { return mock().name; } \
  CUresult export_##name parameters __asm__(#name suffix) __attribute__((ifunc("resolve_" #name)));
DRIVER_CALLS(X)
