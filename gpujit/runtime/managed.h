/* Memory that the host and kernels share. */
#ifndef GPURT_MANAGED_H
#define GPURT_MANAGED_H

#include "pool.h"

/* The kind behind a POLLY_MEMORY_* value, on a device that may be null if only the value is to be
 * checked. Answers a status. */
int gpurt_kindOf(int memory, const Device *device, MemoryKind *kind);

/* These know nothing of the C library's heap: they answer null, false and 0 for its share.
 * `alignment` is a power of two. */
void *gpurt_allocateShared(size_t bytes, size_t alignment);
bool gpurt_freeShared(void *pointer);
size_t gpurt_sharedBytes(const void *pointer);

/* slabs.c: requests below a pool's smallest block, packed into larger blocks. */
enum { CELL_ALIGNMENT = 16, LARGEST_CELL_BYTES = CELL_SIZES * CELL_ALIGNMENT };
void *gpurt_takeCell(Device *device, MemoryKind kind, size_t bytes, char *why);
/* `block->use` is set, which marks a block as a slab. */
void gpurt_returnCell(Block *block, void *cell);
size_t gpurt_cellBytes(const Block *block);
void gpurt_releaseEmptySlabs(Device *device);

/* globals.c: a module's code is about to go, and its variables with it. */
void gpurt_noteUnloading(void);

#endif
