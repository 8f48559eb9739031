#include "managed.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "private.h"
#include "process.h"
#include "thread.h"

/* A refusal takes the driver far longer than malloc takes. After one, this many small requests go
 * to ordinary memory without asking. */
enum { SMALL_REQUEST_BYTES = 4096, REQUESTS_SPARED = 1000 };

static bool managedKind(MemoryKind *kind, char *why) {
  const char *backing = getenv("POLLY_MANAGED_BACKING");
  *kind = backing && strcmp(backing, "pinned") == 0 ? MEMORY_PINNED : MEMORY_MANAGED;
  if (*kind == MEMORY_PINNED || !backing || !*backing || strcmp(backing, "managed") == 0)
    return true;
  snprintf(why, MESSAGE_BYTES, "POLLY_MANAGED_BACKING is '%s'; it takes managed or pinned", backing);
  return false;
}

int gpurt_kindOf(int memory, MemoryKind *kind) {
  char why[MESSAGE_BYTES];
  *kind = (MemoryKind)memory;
  if (memory < POLLY_MEMORY_DEVICE || memory > POLLY_MEMORY_PINNED)
    return gpurt_refuse(POLLY_ERROR_VALUE, "there is no kind of memory numbered %d", memory);
  if (memory == POLLY_MEMORY_MANAGED && !managedKind(kind, why))
    return gpurt_refuse(POLLY_ERROR_VALUE, "%s", why);
  return POLLY_SUCCESS;
}

static Device *findProvider(MemoryKind *kind) {
  char why[MESSAGE_BYTES];
  Device *device = NULL;
  if (!managedKind(kind, why) || gpurt_selectedDevice(&device, why) == DEVICE_UNUSABLE)
    gpurt_fatal(why);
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
  int saved_errno = errno;
  char why[MESSAGE_BYTES];
  *why = '\0';
  MemoryKind kind;
  Device *device = findProvider(&kind);
  void *pointer = NULL;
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
  errno = saved_errno;
  return pointer;
}

void *gpurt_allocateShared(size_t bytes, size_t alignment) {
  return allocate(bytes ? bytes : 1, alignment, true);
}

bool gpurt_freeShared(void *pointer) {
  Block *block = gpurt_blockAt(pointer);
  if (!block)
    return false;
  int saved_errno = errno;
  gpurt_settle(block->device);
  if (block->use)
    gpurt_returnCell(block, pointer);
  else
    gpurt_returnBlock(block);
  errno = saved_errno;
  return true;
}

size_t gpurt_sharedBytes(const void *pointer) {
  const Block *block = gpurt_blockAt(pointer);
  if (!block)
    return 0;
  return block->use ? gpurt_cellBytes(block)
                    : block->capacity - (size_t)((const char *)pointer - (char *)block->start);
}

void *polly_privateMallocManaged(size_t bytes) {
  gpurt_trace("polly_mallocManaged");
  void *pointer = allocate(bytes ? bytes : 1, 1, false);
  return pointer ? pointer : malloc(bytes ? bytes : 1);
}
