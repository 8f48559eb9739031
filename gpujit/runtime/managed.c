/* Memory that the host and kernels share. */
#include <stdlib.h>
#include <string.h>

#include "pool.h"
#include "process.h"
#include "thread.h"

static bool chooseBacking(MemoryKind *kind) {
  const char *backing = getenv("POLLY_MANAGED_BACKING");
  *kind = backing && strcmp(backing, "pinned") == 0 ? MEMORY_PINNED : MEMORY_MANAGED;
  if (*kind == MEMORY_PINNED || !backing || !*backing || strcmp(backing, "managed") == 0)
    return true;
  return gpurt_fail("POLLY_MANAGED_BACKING is '%s'; it takes managed or pinned", backing);
}

/* Where no driver provides, ordinary memory does: regions that use it run on the CPU. */
void *polly_mallocManaged(size_t bytes) {
  gpurt_trace(__func__);
  if (bytes == 0)
    bytes = 1;
  char why[MESSAGE_BYTES];
  MemoryKind kind;
  Device *device = NULL;
  if (chooseBacking(&kind) && gpurt_selectedDevice(&device, why) == DEVICE_UNUSABLE)
    gpurt_fatal(why);
  Block *block = device ? gpurt_takeBlock(device, kind, bytes, why) : NULL;
  if (device && !block)
    gpurt_debug("   using ordinary memory: %s", why);
  gpurt_flushFigures();
  return block ? block->start : malloc(bytes);
}

void polly_freeManaged(void *pointer) {
  gpurt_trace(__func__);
  Block *block = gpurt_blockAt(pointer);
  if (!block) {
    free(pointer);
    return;
  }
  gpurt_settle(block->device);
  gpurt_returnBlock(block);
}
