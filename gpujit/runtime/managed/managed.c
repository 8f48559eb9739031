#include "managed/managed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "alloc/early.h"
#include "alloc/slabs.h"
#include "core/caller.h"
#include "core/process.h"
#include "cost/startup.h"
#include "device/thread.h"
#include "private.h"

/* A refusal takes the driver far longer than malloc takes. After one, this many small requests go
 * to ordinary memory without asking. */
enum { SMALL_REQUEST_BYTES = 4096, REQUESTS_SPARED = 1000 };

static Device *findProvider(MemoryKind *kind) {
  char why[MESSAGE_BYTES];
  Device *device = NULL;
  if (gpurt_selectedDevice(&device, why) == DEVICE_UNUSABLE || !gpurt_managedKind(device, kind, why)) {
    gpurt_fatal(why);
    return NULL;
  }
  return device;
}

/* A block is usually aligned to its size. Where it is not, a longer one is entered part of the way
 * in: any address in a block finds it. */
static void *takeAligned(Device *device, MemoryKind kind, size_t bytes, size_t alignment,
                         char *why) {
  Block *block = gpurt_takeBlock(device, kind, bytes < alignment ? alignment : bytes, why);
  if (block && (uintptr_t)block->start % alignment) {
    gpurt_returnBlock(block);
    block = bytes + alignment > bytes ? gpurt_takeBlock(device, kind, bytes + alignment, why) : NULL;
  }
  return block ? (char *)block->start + -(uintptr_t)block->start % alignment : NULL;
}

static void *allocate(size_t bytes, size_t alignment, bool packed) {
  static _Thread_local unsigned spared;
  if (packed && spared && bytes < SMALL_REQUEST_BYTES) {
    spared--;
    return NULL;
  }
  PRESERVE_CALLER();
  void *pointer = packed && gpurt_startIsAhead() ? gpurt_takeEarly(bytes, alignment) : NULL;
  if (pointer)
    return pointer;
  char why[MESSAGE_BYTES];
  *why = '\0';
  MemoryKind kind;
  Device *device = findProvider(&kind);
  if (device) {
    pointer = packed && bytes <= LARGEST_CELL_BYTES && alignment <= CELL_ALIGNMENT
                  ? gpurt_takeCell(device, kind, bytes, why)
                  : takeAligned(device, kind, bytes, alignment, why);
    if (!pointer) {
      gpurt_debug("   using ordinary memory: %s", why);
      spared = bytes < SMALL_REQUEST_BYTES ? REQUESTS_SPARED : 0;
    }
  }
  gpurt_flushFigures();
  return pointer;
}

void *gpurt_allocateShared(size_t bytes, size_t alignment) {
  return allocate(bytes ? bytes : 1, alignment, true);
}

bool gpurt_freeShared(void *pointer) {
  /* Once kernels can reach an early cell it is not handed out again, so nothing has to wait. */
  if (gpurt_earlyBytes(pointer)) {
    gpurt_returnEarly(pointer);
    return true;
  }
  Block *block = gpurt_blockAt(pointer);
  if (!block)
    return false;
  PRESERVE_CALLER();
  gpurt_settle(block->device);
  if (block->use)
    gpurt_returnCell(block, pointer);
  else
    gpurt_returnBlock(block);
  return true;
}

size_t gpurt_sharedBytes(const void *pointer) {
  const Block *block = gpurt_blockAt(pointer);
  if (!block)
    return gpurt_earlyBytes(pointer);
  return block->use ? gpurt_cellBytes(block)
                    : block->capacity - (size_t)((const char *)pointer - (char *)block->start);
}

void *polly_privateMallocManaged(size_t bytes) {
  gpurt_trace("polly_mallocManaged");
  void *pointer = allocate(bytes ? bytes : 1, 1, false);
  return pointer ? pointer : malloc(bytes ? bytes : 1);
}
