#include "managed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "caller.h"
#include "early.h"
#include "private.h"
#include "process.h"
#include "startup.h"
#include "thread.h"

/* A refusal takes the driver far longer than malloc takes. After one, this many small requests go
 * to ordinary memory without asking. */
enum { SMALL_REQUEST_BYTES = 4096, REQUESTS_SPARED = 1000 };

/* Where the host may not touch managed memory while any kernel runs, pinned is the default. */
static bool managedKind(const Device *device, MemoryKind *kind, char *why) {
  const char *backing = getenv("POLLY_MANAGED_BACKING");
  if (!backing || !*backing)
    backing = device && !device->shares_concurrently ? "pinned" : "managed";
  *kind = strcmp(backing, "pinned") == 0 ? MEMORY_PINNED : MEMORY_MANAGED;
  if (*kind == MEMORY_PINNED || strcmp(backing, "managed") == 0)
    return true;
  snprintf(why, MESSAGE_BYTES, "POLLY_MANAGED_BACKING is '%s'; it takes managed or pinned", backing);
  return false;
}

int gpurt_kindOf(int memory, const Device *device, MemoryKind *kind) {
  char why[MESSAGE_BYTES];
  *kind = (MemoryKind)memory;
  if (memory < POLLY_MEMORY_DEVICE || memory > POLLY_MEMORY_PINNED)
    return gpurt_refuse(POLLY_ERROR_VALUE, "there is no kind of memory numbered %d", memory);
  if (memory == POLLY_MEMORY_MANAGED && !managedKind(device, kind, why))
    return gpurt_refuse(POLLY_ERROR_VALUE, "%s", why);
  return POLLY_SUCCESS;
}

static Device *findProvider(MemoryKind *kind) {
  char why[MESSAGE_BYTES];
  Device *device = NULL;
  if (gpurt_selectedDevice(&device, why) == DEVICE_UNUSABLE || !managedKind(device, kind, why)) {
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
