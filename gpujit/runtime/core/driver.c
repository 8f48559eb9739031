/* Fills the driver table from libcuda, and words its errors. */
#include "core/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const struct {
  const char *name, *symbol;
  size_t offset;
} calls[] = {
#define X(name, suffix, parameters) {#name, #name suffix, offsetof(Driver, name)},
    DRIVER_CALLS(X)
#undef X
};

bool gpurt_cudaIsLoaded(void) {
  void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library)
    dlclose(library);
  return library != NULL;
}

const Driver *gpurt_cudaDriver(char *why) {
  static Driver driver;
  static bool filled;
  if (filled)
    return &driver;

  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    snprintf(why, MESSAGE_BYTES, "no CUDA driver: %s", dlerror());
    return NULL;
  }
  for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
    void *address = dlsym(library, calls[i].symbol);
    /* Drivers before CUDA 12.8 have only the first version, which has the same signature. */
    if (!address && calls[i].offset == offsetof(Driver, cuEventElapsedTime))
      address = dlsym(library, calls[i].name);
    if (!address && calls[i].offset != offsetof(Driver, cuCtxGetId) &&
        calls[i].offset != offsetof(Driver, cuMemPrefetchAsync)) {
      snprintf(why, MESSAGE_BYTES, "the CUDA driver is too old: it lacks %s", calls[i].symbol);
      return NULL;
    }
    memcpy((char *)&driver + calls[i].offset, &address, sizeof address);
  }
  filled = true;
  return &driver;
}

bool gpurt_succeeded(const Driver *driver, const char *call, CUresult result, char *why) {
  if (result == CUDA_SUCCESS)
    return true;
  const char *detail = driver->explain ? driver->explain() : "";
  const char *separator = *detail ? ": " : "";
  const char *name = NULL;
  if (driver->cuGetErrorName(result, &name) == CUDA_SUCCESS && name)
    snprintf(why, MESSAGE_BYTES, "%s: %s%s%s", call, name, separator, detail);
  else
    snprintf(why, MESSAGE_BYTES, "%s: CUDA error %d%s%s", call, result, separator, detail);
  return false;
}
