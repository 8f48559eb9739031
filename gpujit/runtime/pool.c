#include "pool.h"

#include <stdlib.h>
#include <string.h>

#include "process.h"
#include "thread.h"

enum { SPARE_BLOCKS_KEPT = 32, LARGEST_SPARE_BYTES = 8 << 20 };

static Block *takeSpare(Device *device, size_t bytes) {
  gpurt_lock(LOCK_MEMORY);
  Block **link = &device->spare_blocks;
  while (*link && (*link)->bytes != bytes)
    link = &(*link)->next;
  Block *block = *link;
  if (block) {
    *link = block->next;
    block->next = NULL;
  }
  gpurt_unlock(LOCK_MEMORY);
  return block;
}

/* Answers the oldest spare block, if there is no longer room for it. */
static Block *keepSpare(Block *block) {
  gpurt_lock(LOCK_MEMORY);
  Block **link = &block->device->spare_blocks;
  block->next = *link;
  *link = block;
  for (int i = 0; *link && i < SPARE_BLOCKS_KEPT; i++)
    link = &(*link)->next;
  Block *surplus = *link;
  *link = NULL;
  gpurt_unlock(LOCK_MEMORY);
  return surplus;
}

static bool allocate(Block *block, char *why) {
  const Driver *driver = block->device->driver;
  if (block->kind == MEMORY_PINNED || block->kind == MEMORY_STAGING)
    return TRY(driver, why, cuMemHostAlloc, &block->start, block->bytes,
               CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  CUdeviceptr address = 0;
  bool allocated =
      block->kind == MEMORY_MANAGED
          ? TRY(driver, why, cuMemAllocManaged, &address, block->bytes, CU_MEM_ATTACH_GLOBAL)
          : TRY(driver, why, cuMemAlloc, &address, block->bytes);
  block->start = (void *)(uintptr_t)address;
  return allocated;
}

Block *gpurt_takeBlock(Device *device, MemoryKind kind, size_t bytes, char *why) {
  Block *block = kind == MEMORY_STAGING ? takeSpare(device, bytes) : NULL;
  if (block)
    return block;
  if (!(block = malloc(sizeof *block))) {
    strcpy(why, OUT_OF_HOST_MEMORY);
    return NULL;
  }
  *block = (Block){.device = device, .kind = kind, .bytes = bytes};
  uint64_t start = gpurt_nanoseconds();
  bool allocated = allocate(block, why);
  if (kind == MEMORY_STAGING)
    gpurt_countStartup(start);
  if (allocated)
    return block;
  free(block);
  return NULL;
}

/* Memory that the driver will not take back is a leak, which is no reason to fail a region. */
void gpurt_returnBlock(Block *block) {
  if (block && block->kind == MEMORY_STAGING && block->bytes <= LARGEST_SPARE_BYTES)
    block = keepSpare(block);
  if (!block)
    return;
  const Driver *driver = block->device->driver;
  char why[MESSAGE_BYTES];
  if (block->kind == MEMORY_PINNED || block->kind == MEMORY_STAGING
          ? !TRY(driver, why, cuMemFreeHost, block->start)
          : !TRY(driver, why, cuMemFree, gpurt_addressIn(block, 0)))
    gpurt_debug("   %s", why);
  free(block);
}
