/* Kernels for callers without descriptors. The key is the text of the PTX, since its address may
 * hold another library's kernel tomorrow. */
#include <stdlib.h>
#include <string.h>

#include "core/process.h"
#include "device/kernel.h"
#include "device/thread.h"

enum { IDLE_KERNELS_KEPT = 128 };

typedef struct CacheEntry {
  PollyGPUFunction *function;
  unsigned users;
  struct CacheEntry *next;
  char ptx[];
} CacheEntry;

/* Most recently used first, under LOCK_KERNELS. */
static CacheEntry *entries;
static unsigned idle_count;

static PollyGPUFunction *lookUp(Device *device, const char *ptx, const char *name) {
  PollyGPUFunction *found = NULL;
  gpurt_lock(LOCK_KERNELS);
  for (CacheEntry **link = &entries, *entry; (entry = *link); link = &entry->next) {
    if (entry->function->device != device || strcmp(entry->function->name, name) != 0 ||
        strcmp(entry->ptx, ptx) != 0)
      continue;
    idle_count -= entry->users++ == 0;
    *link = entry->next;
    entry->next = entries;
    entries = entry;
    found = entry->function;
    break;
  }
  gpurt_unlock(LOCK_KERNELS);
  return found;
}

PollyGPUFunction *gpurt_acquireByContent(Device *device, const char *ptx, const char *name) {
  PollyGPUFunction *function = gpurt_settings()->no_cache ? NULL : lookUp(device, ptx, name);
  if (function || !(function = gpurt_loadPtx(device, ptx, name)))
    return function;
  CacheEntry *entry = malloc(sizeof *entry + strlen(ptx) + 1);
  if (!entry) {
    gpurt_unloadKernel(function);
    gpurt_fail(OUT_OF_HOST_MEMORY);
    return NULL;
  }
  function->entry = entry;
  entry->function = function;
  entry->users = 1;
  strcpy(entry->ptx, ptx);
  gpurt_lock(LOCK_KERNELS);
  entry->next = entries;
  entries = entry;
  gpurt_unlock(LOCK_KERNELS);
  return function;
}

void gpurt_retainByContent(PollyGPUFunction *function) {
  gpurt_lock(LOCK_KERNELS);
  function->entry->users++;
  gpurt_unlock(LOCK_KERNELS);
}

static CacheEntry *removeOldestIdle(void) {
  CacheEntry **oldest = &entries;
  for (CacheEntry **link = &entries; *link; link = &(*link)->next)
    if ((*link)->users == 0)
      oldest = link;
  CacheEntry *entry = *oldest;
  *oldest = entry->next;
  idle_count--;
  return entry;
}

void gpurt_releaseByContent(PollyGPUFunction *function) {
  unsigned kept = gpurt_settings()->no_cache ? 0 : IDLE_KERNELS_KEPT;
  gpurt_lock(LOCK_KERNELS);
  idle_count += --function->entry->users == 0;
  CacheEntry *evicted = idle_count > kept ? removeOldestIdle() : NULL;
  gpurt_unlock(LOCK_KERNELS);
  if (evicted) {
    gpurt_unloadKernel(evicted->function);
    free(evicted);
  }
}
