/* Chooses the kind of memory for a request. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "alloc/pool.h"
#include "device/thread.h"

/* Where the host may not touch managed memory while any kernel runs, pinned is the default. */
bool gpurt_managedKind(const Device *device, MemoryKind *kind, char *why) {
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
  if (memory == POLLY_MEMORY_MANAGED && !gpurt_managedKind(device, kind, why))
    return gpurt_refuse(POLLY_ERROR_VALUE, "%s", why);
  return POLLY_SUCCESS;
}
