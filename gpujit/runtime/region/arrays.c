#include "region/arrays.h"

#include "alloc/pool.h"
#include "core/mappings.h"
#include "device/thread.h"

enum { SMALLEST_PAGE_BYTES = 4096, LEAST_PREFETCHED_BYTES = 64 << 10 };

/* Moves `cursor` past the allocation that holds it, if kernels reach that at the same address. */
static bool skipReachable(Device *device, CUdeviceptr *cursor, CUdeviceptr end, bool *migrates) {
  unsigned type = 0, is_managed = 0;
  int ordinal = -1;
  CUdeviceptr on_device = 0, start = 0;
  size_t bytes = 0;
  int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,   CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void *values[] = {&type, &is_managed, &ordinal, &on_device, &start, &bytes};
  if (!CALL(device, cuPointerGetAttributes, sizeof values / sizeof *values, attributes, values,
            *cursor))
    return false;
  *migrates &= is_managed != 0;
  if (type == 0 && device->reads_pageable_memory) {
    *cursor = end;
    return true;
  }
  bool elsewhere = type == CU_MEMORYTYPE_DEVICE && !is_managed && ordinal != device->ordinal;
  if (type == 0 || elsewhere || on_device != *cursor)
    return false;
  /* Where the driver gives no extent, only this page is known to be reachable. */
  *cursor = *cursor - start < bytes ? start + bytes : (*cursor | (SMALLEST_PAGE_BYTES - 1)) + 1;
  return true;
}

static bool isReachable(Device *device, const PollyArray *array) {
  CUdeviceptr cursor = (uintptr_t)array->start, end = cursor + (uint64_t)array->bytes;
  bool migrates = device->shares_concurrently && device->driver->cuMemPrefetchAsync &&
                  array->bytes >= LEAST_PREFETCHED_BYTES && !(array->flags & POLLY_ARRAY_UNCERTAIN);
  while (cursor < end)
    if (!skipReachable(device, &cursor, end, &migrates))
      return false;
  /* One move is far quicker than a fault for each page. It is a hint, and may fail. */
  CUmemLocation here = {CU_MEM_LOCATION_TYPE_DEVICE, device->ordinal};
  if (migrates)
    device->driver->cuMemPrefetchAsync((uintptr_t)array->start, (size_t)array->bytes, here, 0,
                                       NULL);
  return true;
}

/* Saves copying some arrays only to find no room for the rest. The driver is slow to say how much
 * is free, so small regions just try. */
static bool fitsOnDevice(Device *device, size_t bytes) {
  size_t available = device->total_bytes, total;
  if (bytes > available / 64 && !CALL(device, cuMemGetInfo, &available, &total))
    return false;
  PollyPoolStatus pool = bytes > available ? gpurt_poolStatus(device, MEMORY_DEVICE)
                                           : (PollyPoolStatus){0};
  available += pool.reserved_bytes - pool.used_bytes;
  return bytes <= available || gpurt_fail("the arrays do not fit in the device's free memory");
}

bool gpurt_checkArrays(Device *device, bool managed, const PollyArray *arrays, uint32_t count) {
  size_t needed = 0;
  for (uint32_t i = 0; i < count; i++) {
    const PollyArray *array = &arrays[i];
    if (array->bytes <= 0)
      continue;
    if ((gpurt_isScratch(array) || !managed) &&
        __builtin_add_overflow(needed, array->bytes, &needed))
      needed = SIZE_MAX;
    if (gpurt_isScratch(array))
      continue;
    if ((uint64_t)array->bytes > UINTPTR_MAX - (uintptr_t)array->start)
      return gpurt_fail("array %u runs past the end of the address space", i);
    if (managed && !isReachable(device, array))
      return gpurt_fail("array %u is not reachable by the device: it is not wholly in managed, "
                        "pinned or device memory", i);
    if (!managed && array->flags & POLLY_ARRAY_UNCERTAIN && !gpurt_isMapped(array))
      return gpurt_fail("array %u is accessed only in part, and is not wholly mapped for %s", i,
                        array->flags & POLLY_ARRAY_WRITE ? "writing" : "reading");
    if (!managed && array->flags & POLLY_ARRAY_MAY_BE_MAPPED && gpurt_isMappedTwice(array))
      return gpurt_fail("array %u is mapped at two addresses", i);
  }
  return fitsOnDevice(device, needed);
}
