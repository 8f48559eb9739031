/* When a pool grows, shrinks, or passes a request to the driver. The driver is never called under
 * a pool's lock. */
#include "alloc/pool.h"

#include <stdatomic.h>
#include <stdio.h>

#include "alloc/chunks.h"
#include "alloc/slabs.h"
#include "core/process.h"
#include "device/thread.h"

#define MIB ((size_t)1 << 20)

enum { LEAST_BLOCK_BYTES = 256, HOST_PAGE_BYTES = 64 << 10 };

static atomic_size_t smallest_block = LEAST_BLOCK_BYTES;
static atomic_size_t largest_block; /* 0 until the program sets it */

static Lock lockOf(const Device *device) { return LOCK_POOLS + device->ordinal % POOL_LOCK_COUNT; }

static size_t powerOfTwoAbove(size_t bytes) { return (size_t)2 << (63 - __builtin_clzll(bytes)); }

static size_t largestBlock(const Device *device, MemoryKind kind) {
  if (largest_block)
    return largest_block;
  /* The emulator can fence and poison only allocations of its own. */
  if (device->driver->emulated)
    return 0;
  /* Rounding a request up may double it. That must stay small beside the card, and pinning the
   * excess would take time. */
  return kind == MEMORY_DEVICE ? powerOfTwoAbove(device->total_bytes / 128 | MIB) : 16 * MIB;
}

/* Chunks grow with the pool, so that a small program takes little and a large one seldom asks. */
static size_t nextChunkBytes(size_t reserved, size_t capacity, size_t largest) {
  size_t bytes = reserved < 64 * MIB ? powerOfTwoAbove(reserved / 2 | MIB) : 64 * MIB;
  return bytes < capacity ? capacity : bytes < largest ? bytes : largest;
}

static size_t idleLimit(const Device *device, MemoryKind kind) {
  size_t limit = kind == MEMORY_DEVICE ? device->total_bytes / 16 : 128 * MIB;
  return limit > largest_block ? limit : largest_block;
}

/* The pool's lock is held. */
static Block *handOut(Pool *pool, Block *block, size_t bytes) {
  if (block) {
    block->bytes = bytes;
    block->use = NULL;
    pool->used_bytes += block->capacity;
    pool->block_count++;
  }
  return block;
}

static Block *takeFromNewChunk(Device *device, MemoryKind kind, size_t chunk_bytes, size_t capacity,
                               size_t bytes, char *why) {
  Block *chunk = gpurt_allocateChunk(device, kind, chunk_bytes, why), *block = chunk;
  if (!chunk)
    return NULL;
  Pool *pool = &device->pools[kind];
  gpurt_lock(lockOf(device));
  pool->reserved_bytes += chunk_bytes;
  pool->chunk_count++;
  if (capacity) {
    gpurt_buddyGive(&pool->buddies, chunk);
    block = gpurt_buddyTake(&pool->buddies, capacity);
  } else {
    chunk->is_unpooled = true;
  }
  handOut(pool, block, bytes);
  gpurt_unlock(lockOf(device));
  return block;
}

static Block *passThrough(Device *device, MemoryKind kind, size_t bytes, char *why) {
  /* Whole pages, so that a forked child can be given a copy in their place. */
  size_t padding = kind == MEMORY_DEVICE || device->driver->emulated ? 0 : -bytes % HOST_PAGE_BYTES;
  return takeFromNewChunk(device, kind, bytes + padding < bytes ? bytes : bytes + padding, 0, bytes,
                          why);
}

Block *gpurt_takeBlock(Device *device, MemoryKind kind, size_t bytes, char *why) {
  size_t largest = largestBlock(device, kind), smallest = smallest_block;
  Block *block;
  if (bytes <= largest && smallest <= largest) {
    size_t capacity = bytes <= smallest ? smallest : powerOfTwoAbove(bytes - 1);
    Pool *pool = &device->pools[kind];
    gpurt_lock(lockOf(device));
    block = handOut(pool, gpurt_buddyTake(&pool->buddies, capacity), bytes);
    size_t reserved = pool->reserved_bytes;
    gpurt_unlock(lockOf(device));
    if (block || (block = takeFromNewChunk(device, kind, nextChunkBytes(reserved, capacity, largest),
                                           capacity, bytes, why)))
      return block;
    gpurt_trimPools(device);
  } else if ((block = passThrough(device, kind, bytes, why)) || !gpurt_trimPools(device)) {
    return block;
  }
  return passThrough(device, kind, bytes, why);
}

/* The pool's lock is held. */
static Block *detach(Pool *pool, Block *chunk) {
  if (chunk) {
    if (chunk->is_free)
      gpurt_buddyRemove(&pool->buddies, chunk);
    pool->reserved_bytes -= chunk->capacity;
    pool->chunk_count--;
  }
  return chunk;
}

void gpurt_returnBlock(Block *block) {
  if (!block)
    return;
  Device *device = block->device;
  Pool *pool = &device->pools[block->kind];
  Block *surplus = NULL;
  gpurt_lock(lockOf(device));
  pool->used_bytes -= block->capacity;
  pool->block_count--;
  if (block->is_unpooled) {
    surplus = detach(pool, block);
  } else {
    Block *merged = gpurt_buddyGive(&pool->buddies, block);
    if (!merged->parent &&
        pool->reserved_bytes - pool->used_bytes > idleLimit(device, merged->kind))
      surplus = detach(pool, merged);
  }
  gpurt_unlock(lockOf(device));
  if (surplus)
    gpurt_freeChunk(surplus);
}

Block *gpurt_blockAt(const void *address) {
  Block *chunk = gpurt_chunkAt(address);
  if (!chunk)
    return NULL;
  gpurt_lock(lockOf(chunk->device));
  Block *block = gpurt_buddyFind(chunk, address);
  if (block->is_free)
    block = NULL;
  gpurt_unlock(lockOf(chunk->device));
  return block;
}

size_t gpurt_trimPools(Device *device) {
  size_t bytes = 0;
  for (Pool *pool = device->pools; pool < device->pools + MEMORY_KINDS;) {
    gpurt_lock(lockOf(device));
    Block *chunk = detach(pool, gpurt_buddyIdleChunk(&pool->buddies));
    gpurt_unlock(lockOf(device));
    if (chunk) {
      bytes += chunk->capacity;
      gpurt_freeChunk(chunk);
    } else {
      pool++;
    }
  }
  return bytes;
}

PollyPoolStatus gpurt_poolStatus(Device *device, MemoryKind kind) {
  const Pool *pool = &device->pools[kind];
  gpurt_lock(lockOf(device));
  unsigned long long sizes = pool->buddies.occupied;
  PollyPoolStatus status = {.reserved_bytes = pool->reserved_bytes,
                            .used_bytes = pool->used_bytes,
                            .largest_free_bytes = sizes ? powerOfTwoAbove(sizes) / 2 : 0,
                            .blocks = pool->block_count,
                            .chunks = pool->chunk_count};
  gpurt_unlock(lockOf(device));
  return status;
}

int polly_configurePools(size_t smallest, size_t largest) {
  gpurt_trace(__func__);
  if (!smallest)
    smallest = LEAST_BLOCK_BYTES;
  if (smallest < LEAST_BLOCK_BYTES || smallest & (smallest - 1) || largest & (largest - 1) ||
      (largest && largest < smallest))
    return gpurt_refuse(POLLY_ERROR_VALUE,
                        "block sizes are powers of two from %d up, the smallest first",
                        LEAST_BLOCK_BYTES);
  smallest_block = smallest;
  largest_block = largest;
  return POLLY_SUCCESS;
}

size_t polly_trimPools(void) {
  gpurt_trace(__func__);
  size_t bytes = 0;
  for (Device *device = gpurt_devices(); device; device = device->next) {
    gpurt_releaseEmptySlabs(device);
    bytes += gpurt_trimPools(device);
  }
  return bytes;
}

int polly_poolStatus(int ordinal, int memory, PollyPoolStatus *status) {
  gpurt_trace(__func__);
  MemoryKind kind;
  int refusal = gpurt_kindOf(memory, NULL, &kind);
  if (refusal)
    return refusal;
  char why[MESSAGE_BYTES];
  Device *device = gpurt_numberedDevice(ordinal, why);
  if (!device)
    return gpurt_refuse(POLLY_ERROR_DEVICE, "%s", why);
  gpurt_kindOf(memory, device, &kind);
  *status = gpurt_poolStatus(device, kind);
  return POLLY_SUCCESS;
}
