/* Memory that the host and kernels share. */
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pool.h"
#include "process.h"
#include "thread.h"

/* The blocks that came from a driver, by address, under LOCK_MEMORY. */
static void *blocks;

static int compareStarts(const void *left, const void *right) {
  uintptr_t a = (uintptr_t)((const Block *)left)->start;
  uintptr_t b = (uintptr_t)((const Block *)right)->start;
  return (a > b) - (a < b);
}

static bool chooseBacking(MemoryKind *kind) {
  const char *backing = getenv("POLLY_MANAGED_BACKING");
  *kind = backing && strcmp(backing, "pinned") == 0 ? MEMORY_PINNED : MEMORY_MANAGED;
  if (*kind == MEMORY_PINNED || !backing || !*backing || strcmp(backing, "managed") == 0)
    return true;
  return gpurt_fail("POLLY_MANAGED_BACKING is '%s'; it takes managed or pinned", backing);
}

static void *allocateOn(Device *device, MemoryKind kind, size_t bytes) {
  char why[MESSAGE_BYTES];
  Block *block = gpurt_takeBlock(device, kind, bytes, why);
  if (!block) {
    gpurt_debug("   using ordinary memory: %s", why);
    return NULL;
  }
  gpurt_lock(LOCK_MEMORY);
  bool noted = tsearch(block, &blocks, compareStarts) != NULL;
  gpurt_unlock(LOCK_MEMORY);
  if (noted)
    return block->start;
  gpurt_returnBlock(block);
  return NULL;
}

/* Where no driver provides, ordinary memory does: regions that use it run on the CPU. */
void *polly_mallocManaged(size_t bytes) {
  gpurt_trace(__func__);
  if (bytes == 0)
    bytes = 1;
  void *pointer = NULL;
  MemoryKind kind;
  if (chooseBacking(&kind)) {
    char why[MESSAGE_BYTES];
    Activation activation;
    if (gpurt_activateSelected(&activation, why) == DEVICE_UNUSABLE)
      gpurt_fatal(why);
    if (activation.device)
      pointer = allocateOn(activation.device, kind, bytes);
    gpurt_deactivate(&activation);
    gpurt_flushFigures();
  }
  return pointer ? pointer : malloc(bytes);
}

static Block *forget(void *pointer) {
  Block key = {.start = pointer};
  gpurt_lock(LOCK_MEMORY);
  Block **found = tfind(&key, &blocks, compareStarts);
  Block *block = found ? *found : NULL;
  if (block)
    tdelete(&key, &blocks, compareStarts);
  gpurt_unlock(LOCK_MEMORY);
  return block;
}

void polly_freeManaged(void *pointer) {
  gpurt_trace(__func__);
  Block *block = forget(pointer);
  char why[MESSAGE_BYTES];
  Activation activation;
  if (!block) {
    free(pointer);
  } else if (gpurt_activate(&activation, block->device, why)) {
    gpurt_waitForKernels(block->device);
    gpurt_returnBlock(block);
    gpurt_deactivate(&activation);
    gpurt_flushFigures();
  } else {
    free(block); /* the memory went with its context */
  }
}
