#include "alloc/chunks.h"

#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/process.h"
#include "device/thread.h"

enum { PAGE_BITS = 12, LEAF_BITS = 18, ADDRESS_BITS = 48 };

typedef struct {
  Block root;
  void *copy; /* for the child, during a fork */
} Chunk;

/* The managed and pinned chunks by address, and how many touch each page. Written under
 * LOCK_MEMORY. */
static void *chunks;
static _Atomic(atomic_uchar *) page_counts[1 << (ADDRESS_BITS - PAGE_BITS - LEAF_BITS)];

static bool isShared(MemoryKind kind) { return kind == MEMORY_MANAGED || kind == MEMORY_PINNED; }

static bool isPinned(MemoryKind kind) { return kind == MEMORY_PINNED || kind == MEMORY_STAGING; }

static int compareRanges(const void *left, const void *right) {
  const Block *a = left, *b = right;
  uintptr_t first = (uintptr_t)a->start, second = (uintptr_t)b->start;
  return (first >= second + b->capacity) - (second >= first + a->capacity);
}

BEFORE_SANITIZERS static atomic_uchar *countOf(uintptr_t page, bool create) {
  if (page >> (ADDRESS_BITS - PAGE_BITS))
    return NULL;
  atomic_uchar *leaf = page_counts[page >> LEAF_BITS];
  if (!leaf && create)
    page_counts[page >> LEAF_BITS] = leaf = calloc(1, 1 << LEAF_BITS);
  return leaf ? &leaf[page & ((1 << LEAF_BITS) - 1)] : NULL;
}

static bool countPages(const Block *chunk, int change) {
  uintptr_t start = (uintptr_t)chunk->start, last = (start + chunk->capacity - 1) >> PAGE_BITS;
  for (uintptr_t page = start >> PAGE_BITS; page <= last; page++) {
    atomic_uchar *count = countOf(page, true);
    if (!count)
      return false;
    atomic_store_explicit(count, *count + change, memory_order_relaxed);
  }
  return true;
}

static void unlist(Block *chunk) {
  Block **found = tfind(chunk, &chunks, compareRanges);
  if (found && *found == chunk) {
    tdelete(chunk, &chunks, compareRanges);
    countPages(chunk, -1);
  }
}

static bool list(Block *chunk) {
  gpurt_lock(LOCK_MEMORY);
  /* Chunks at these addresses went with a context that has been destroyed. */
  for (Block **stale; (stale = tfind(chunk, &chunks, compareRanges));)
    unlist(*stale);
  bool listed = countPages(chunk, 0) && tsearch(chunk, &chunks, compareRanges);
  if (listed)
    countPages(chunk, 1);
  gpurt_unlock(LOCK_MEMORY);
  return listed;
}

BEFORE_SANITIZERS bool gpurt_isNearChunk(const void *address) {
  atomic_uchar *count = countOf((uintptr_t)address >> PAGE_BITS, false);
  return count && *count;
}

Block *gpurt_chunkAt(const void *address) {
  if (!gpurt_isNearChunk(address))
    return NULL;
  Block key = {.start = (void *)address, .capacity = 1};
  gpurt_lock(LOCK_MEMORY);
  Block **found = tfind(&key, &chunks, compareRanges), *chunk = found ? *found : NULL;
  gpurt_unlock(LOCK_MEMORY);
  return chunk;
}

/* Managed memory takes room on the card only once a kernel has touched it, so what is free now
 * may already be promised. The total is therefore also held to what was free at the start. */
static bool promise(Device *device, size_t bytes, char *why) {
  size_t available, total;
  if (!TRY(device->driver, why, cuMemGetInfo, &available, &total))
    return false;
  gpurt_lock(LOCK_MEMORY);
  if (device->shared_bytes == 0 || available > device->shared_limit_bytes)
    device->shared_limit_bytes = available;
  bool fits = bytes <= available && bytes <= device->shared_limit_bytes - device->shared_bytes;
  if (fits)
    device->shared_bytes += bytes;
  gpurt_unlock(LOCK_MEMORY);
  if (!fits)
    strcpy(why, "the device does not have that much memory free");
  return fits;
}

static void withdraw(Block *chunk) {
  gpurt_lock(LOCK_MEMORY);
  chunk->device->shared_bytes -= chunk->capacity;
  unlist(chunk);
  gpurt_unlock(LOCK_MEMORY);
}

static bool allocate(Block *chunk, char *why) {
  const Driver *driver = chunk->device->driver;
  if (isPinned(chunk->kind))
    return TRY(driver, why, cuMemHostAlloc, &chunk->start, chunk->capacity,
               CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  CUdeviceptr address = 0;
  bool allocated =
      chunk->kind == MEMORY_MANAGED
          ? TRY(driver, why, cuMemAllocManaged, &address, chunk->capacity, CU_MEM_ATTACH_GLOBAL)
          : TRY(driver, why, cuMemAlloc, &address, chunk->capacity);
  chunk->start = (void *)(uintptr_t)address;
  return allocated;
}

static bool allocateShared(Block *chunk, char *why) {
  if (!promise(chunk->device, chunk->capacity, why))
    return false;
  if (allocate(chunk, why))
    return true;
  withdraw(chunk);
  return false;
}

Block *gpurt_allocateChunk(Device *device, MemoryKind kind, size_t bytes, char *why) {
  Block *chunk = calloc(1, sizeof(Chunk));
  strcpy(why, OUT_OF_HOST_MEMORY);
  Activation activation;
  if (!chunk || !gpurt_activate(&activation, device, why)) {
    free(chunk);
    return NULL;
  }
  *chunk = (Block){.device = device, .kind = kind, .capacity = bytes};
  uint64_t start = gpurt_nanoseconds();
  bool allocated = isShared(kind) ? allocateShared(chunk, why) : allocate(chunk, why);
  if (kind == MEMORY_STAGING)
    gpurt_countStartup(start);
  gpurt_deactivate(&activation);
  if (!allocated) {
    free(chunk);
    return NULL;
  }
  if (!isShared(kind) || list(chunk))
    return chunk;
  gpurt_freeChunk(chunk);
  return NULL;
}

/* Memory that the driver will not take back is a leak, which is no reason to fail a region. */
void gpurt_freeChunk(Block *chunk) {
  if (isShared(chunk->kind))
    withdraw(chunk);
  const Driver *driver = chunk->device->driver;
  char why[MESSAGE_BYTES];
  Activation activation;
  if (!gpurt_activate(&activation, chunk->device, why) ||
      (isPinned(chunk->kind) ? !TRY(driver, why, cuMemFreeHost, chunk->start)
                             : !TRY(driver, why, cuMemFree, (uintptr_t)chunk->start)))
    gpurt_debug("   %s", why);
  gpurt_deactivate(&activation);
  free(chunk);
}

/* The chunk at a node of the tree, once, if the child needs a copy of it. */
static Chunk *chunkToCopy(const void *node, VISIT visit, size_t *bytes) {
  Chunk *chunk = *(Chunk *const *)node;
  const Block *root = &chunk->root;
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  *bytes = (root->capacity + page - 1) / page * page;
  bool needed = !root->device->driver->emulated && (uintptr_t)root->start % page == 0;
  return needed && (visit == postorder || visit == leaf) ? chunk : NULL;
}

static void copyBlocksInUse(const Block *block, char *to) {
  if (block->halves) {
    copyBlocksInUse(&block->halves[0], to);
    copyBlocksInUse(&block->halves[1], to + block->capacity / 2);
  } else if (!block->is_free) {
    memcpy(to, block->start, block->capacity);
  }
}

static void copyChunk(const void *node, VISIT visit, int depth) {
  (void)depth;
  size_t bytes;
  Chunk *chunk = chunkToCopy(node, visit, &bytes);
  if (!chunk || chunk->root.is_free)
    return;
  void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy != MAP_FAILED)
    copyBlocksInUse(&chunk->root, chunk->copy = copy);
}

static void dropCopy(const void *node, VISIT visit, int depth) {
  (void)depth;
  size_t bytes;
  Chunk *chunk = chunkToCopy(node, visit, &bytes);
  if (chunk && chunk->copy) {
    munmap(chunk->copy, bytes);
    chunk->copy = NULL;
  }
}

/* A chunk without a copy is fenced off: the child must not write to its parent's memory, nor may
 * the C library come to use addresses that are listed here. */
static void adoptCopy(const void *node, VISIT visit, int depth) {
  (void)depth;
  size_t bytes;
  Chunk *chunk = chunkToCopy(node, visit, &bytes);
  if (!chunk)
    return;
  void *start = chunk->root.start;
  if (!chunk->copy ||
      mremap(chunk->copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
    mmap(start, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  chunk->copy = NULL;
}

void gpurt_copyChunksForChild(void) {
  if (!gpurt_driverLostToFork())
    twalk(chunks, copyChunk);
}

void gpurt_finishChunkCopies(bool in_child) {
  if (!gpurt_driverLostToFork())
    twalk(chunks, in_child ? adoptCopy : dropCopy);
}
