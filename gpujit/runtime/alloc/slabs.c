/* Small managed allocations, which would waste most of a block each. */
#include <stdlib.h>
#include <string.h>

#include "alloc/slabs.h"
#include "core/process.h"
#include "device/thread.h"

enum { SLAB_BYTES = 64 << 10 };

/* A block cut into equal cells. Its fields are under LOCK_HEAP. */
typedef struct Slab {
  Block *block;
  size_t cell_bytes, used;
  size_t fresh; /* the offset from which no cell has been handed out yet */
  void *freed;  /* a list, through the cells' first words */
  struct Slab **list, *next, *previous; /* it is on the list while it has room */
} Slab;

static bool isFull(const Slab *slab) { return slab->used == SLAB_BYTES / slab->cell_bytes; }

static void enlist(Slab *slab) {
  slab->previous = NULL;
  if ((slab->next = *slab->list))
    slab->next->previous = slab;
  *slab->list = slab;
}

static void delist(Slab *slab) {
  *(slab->previous ? &slab->previous->next : slab->list) = slab->next;
  if (slab->next)
    slab->next->previous = slab->previous;
}

static void *takeFrom(Slab *slab) {
  void *cell = slab->freed;
  if (cell) {
    slab->freed = *(void **)cell;
  } else {
    cell = (char *)slab->block->start + slab->fresh;
    slab->fresh += slab->cell_bytes;
  }
  slab->used++;
  if (isFull(slab))
    delist(slab);
  return cell;
}

static void discard(Slab *slab) {
  gpurt_returnBlock(slab->block);
  free(slab);
}

void *gpurt_takeCell(Device *device, MemoryKind kind, size_t bytes, char *why) {
  size_t size = (bytes - 1) / CELL_ALIGNMENT;
  Slab **list = &device->slabs[kind == MEMORY_PINNED][size];
  gpurt_lock(LOCK_HEAP);
  void *cell = *list ? takeFrom(*list) : NULL;
  gpurt_unlock(LOCK_HEAP);
  if (cell)
    return cell;

  strcpy(why, OUT_OF_HOST_MEMORY);
  Slab *slab = malloc(sizeof *slab);
  Block *block = slab ? gpurt_takeBlock(device, kind, SLAB_BYTES, why) : NULL;
  if (!block) {
    free(slab);
    return NULL;
  }
  *slab = (Slab){.block = block, .cell_bytes = (size + 1) * CELL_ALIGNMENT, .list = list};
  block->use = slab;
  gpurt_lock(LOCK_HEAP);
  enlist(slab);
  cell = takeFrom(slab);
  gpurt_unlock(LOCK_HEAP);
  return cell;
}

/* The last slab of a size is kept, or a loop that allocates and frees would make one each time. */
void gpurt_returnCell(Block *block, void *cell) {
  Slab *slab = block->use;
  gpurt_lock(LOCK_HEAP);
  if (isFull(slab))
    enlist(slab);
  *(void **)cell = slab->freed;
  slab->freed = cell;
  bool surplus = --slab->used == 0 && (slab->next || slab->previous);
  if (surplus)
    delist(slab);
  gpurt_unlock(LOCK_HEAP);
  if (surplus)
    discard(slab);
}

size_t gpurt_cellBytes(const Block *block) { return ((const Slab *)block->use)->cell_bytes; }

void gpurt_releaseEmptySlabs(Device *device) {
  for (int i = 0; i < 2 * CELL_SIZES; i++) {
    gpurt_lock(LOCK_HEAP);
    Slab *slab = device->slabs[i % 2][i / 2];
    while (slab && slab->used)
      slab = slab->next;
    if (slab)
      delist(slab);
    gpurt_unlock(LOCK_HEAP);
    if (slab)
      discard(slab);
  }
}
