/* Requests below a pool's smallest block, packed into larger blocks. */
#ifndef GPURT_SLABS_H
#define GPURT_SLABS_H

#include "alloc/pool.h"

enum { CELL_ALIGNMENT = 16, LARGEST_CELL_BYTES = CELL_SIZES * CELL_ALIGNMENT };
void *gpurt_takeCell(Device *device, MemoryKind kind, size_t bytes, char *why);
/* `block->use` is set, which marks a block as a slab. */
void gpurt_returnCell(Block *block, void *cell);
size_t gpurt_cellBytes(const Block *block);
void gpurt_releaseEmptySlabs(Device *device);

#endif
