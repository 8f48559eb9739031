/* A libcuda.so.1 that hands its calls to the emulator in the test program, so that the runtime's
 * path for real drivers runs without a GPU. Every kernel is the scaling kernel, but the runtime's
 * own is refused.
 *
 * POLLY_TEST_MOCK holds NAME=NUMBER pairs: the milliseconds of a `load` or a `launch`, and the card's
 * `clock`, `memory_clock`, `bus` and `ratio`. */
#include <unistd.h>

#include "core/driver.h"
#include "harness.h"

static int setting(const char *name) {
  size_t length = strlen(name);
  for (const char *at = getenv("POLLY_TEST_MOCK"); at; at = strchr(at, ',')) {
    at += *at == ',';
    if (strncmp(at, name, length) == 0 && at[length] == '=')
      return atoi(at + length + 1);
  }
  return 0;
}

static _Atomic int slow_calls;

static void shutDown(void) { CHECK(slow_calls == 0); }

/* CUDA and its compiler register exit handlers in the middle of their calls. */
static void beginSlowCall(void) {
  slow_calls++;
  atexit(shutDown);
}

static CUresult endSlowCall(CUresult result) {
  slow_calls--;
  return result;
}

static CUresult loadModule(CUmodule *module, const void *ptx, unsigned count, int *options,
                           void **values) {
  if (setting("load")) {
    beginSlowCall();
    endSlowCall(usleep(1000 * setting("load")));
  }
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
  beginSlowCall();
  return endSlowCall(first_user == getpid() ? gpuemu_driver()->cuInit(flags)
                                            : CUDA_ERROR_NOT_INITIALIZED);
}

static CUresult retainContext(CUcontext *context, CUdevice device) {
  beginSlowCall();
  return endSlowCall(gpuemu_driver()->cuDevicePrimaryCtxRetain(context, device));
}

static CUresult launchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                             unsigned by, unsigned bz, unsigned shared, CUstream stream,
                             void **params, void **extra) {
  if (setting("launch"))
    usleep(1000 * setting("launch"));
  return gpuemu_driver()->cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, params,
                                         extra);
}

static CUresult getAttribute(int *value, int attribute, CUdevice device) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_CLOCK_RATE                ? setting("clock")
           : attribute == CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE       ? setting("memory_clock")
           : attribute == CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH ? setting("bus")
           : attribute == CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO
               ? setting("ratio")
               : 0;
  return *value ? CUDA_SUCCESS : gpuemu_driver()->cuDeviceGetAttribute(value, attribute, device);
}

static Driver mock(void) {
  Driver driver = *gpuemu_driver();
  driver.cuInit = initialise;
  driver.cuDeviceGetAttribute = getAttribute;
  driver.cuDevicePrimaryCtxRetain = retainContext;
  driver.cuLaunchKernel = launchKernel;
  driver.cuModuleLoadDataEx = loadModule;
  driver.cuModuleGetFunction = getFunction;
  return driver;
}

/* dlsym answers what the resolver of an indirect function does. */
#define X(name, suffix, parameters)                                                               \
  __attribute__((used)) static CUresult(*resolve_##name(void)) parameters { return mock().name; } \
  CUresult export_##name parameters __asm__(#name suffix) __attribute__((ifunc("resolve_" #name)));
DRIVER_CALLS(X)
