/* The one source of the memory that the runtime takes from a driver. */
#ifndef GPURT_POOL_H
#define GPURT_POOL_H

#include "device.h"

typedef enum {
  MEMORY_DEVICE,
  MEMORY_MANAGED,
  MEMORY_PINNED, /* host memory that kernels reach at the same address */
  MEMORY_STAGING /* pinned memory for the runtime's own use; slow to allocate, so it is reused */
} MemoryKind;

typedef struct Block {
  Device *device;
  MemoryKind kind;
  size_t bytes;
  void *start;
  struct Block *next; /* for whoever holds the block */
} Block;

/* Both need the device's context to be current. `bytes` is not zero. */
Block *gpurt_takeBlock(Device *device, MemoryKind kind, size_t bytes, char *why);
/* No queued work may still use the block. Null is allowed. */
void gpurt_returnBlock(Block *block);

static inline CUdeviceptr gpurt_addressIn(const Block *block, size_t offset) {
  return (uintptr_t)block->start + offset;
}

#endif
