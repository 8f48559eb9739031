#include "arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "calls.h"

#define ARENA_BYTES ((size_t)64 << 30)
#define SMALLEST_ARENA_BYTES ((size_t)256 << 20)
#define RESERVED (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

enum { GUARD_BYTES = 64 << 10, HOST_ALIGNMENT = 16, POISON_RUN = 256 };

static char *arena, *cursor;
static size_t arena_bytes, device_bytes_used[MAX_DEVICES];
static Allocation *registrations;
static Allocation *allocations; /* by falling address, so a new one usually goes first */

size_t gpuemu_pageBytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

/* POISON_RUN bytes of poison, as they lie from `address` on. */
static const char *poisonAt(const void *address) {
#define FOUR(x) x, x, x, x
  static const uint32_t words[POISON_RUN / 4 + 1] = {FOUR(FOUR(FOUR(0x7FF7A5A5))), 0x7FF7A5A5};
#undef FOUR
  return (const char *)words + (uintptr_t)address % 4;
}

void gpuemu_poison(void *start, size_t bytes) {
  const char *poison = poisonAt(start);
  char *at = start;
  for (; bytes >= POISON_RUN; bytes -= POISON_RUN, at += POISON_RUN)
    memcpy(at, poison, POISON_RUN);
  memcpy(at, poison, bytes);
}

char *gpuemu_findUnpoisoned(char *start, size_t bytes) {
  const char *poison = poisonAt(start);
  for (size_t at = 0; at < bytes; at += POISON_RUN)
    if (memcmp(start + at, poison, bytes - at < POISON_RUN ? bytes - at : POISON_RUN) != 0) {
      while (start[at] == poison[at % 4])
        at++;
      return start + at;
    }
  return NULL;
}

/* The ends stay empty, so that a pointer set back from its array still lies in the arena. */
static char *lowestAddress(void) { return arena + arena_bytes / 8; }
static char *highestAddress(void) { return arena + arena_bytes - arena_bytes / 8; }

static bool reserveArena(void) {
  for (size_t bytes = ARENA_BYTES; !arena && bytes >= SMALLEST_ARENA_BYTES; bytes /= 2) {
    char *start = mmap(NULL, bytes, PROT_NONE, RESERVED, -1, 0);
    if (start != MAP_FAILED) {
      arena = start;
      arena_bytes = bytes;
      cursor = lowestAddress();
    }
  }
  return arena != NULL;
}

/* The lowest place from `floor` up with room for `bytes` and a guard on both sides. */
static char *findRoom(char *floor, size_t bytes) {
  char *found = NULL, *ceiling = highestAddress();
  for (const Allocation *below = allocations; ceiling > floor; below = below->next) {
    char *start = below ? below->pages + below->page_bytes + GUARD_BYTES : floor;
    if (start < floor)
      start = floor;
    if (start < ceiling && (size_t)(ceiling - start) >= bytes + GUARD_BYTES)
      found = start;
    if (!below)
      break;
    ceiling = below->pages;
  }
  return found;
}

/* Addresses are reused as late as possible, so that a stale pointer faults. */
static char *takePages(size_t bytes) {
  char *pages = findRoom(cursor, bytes);
  if (!pages)
    pages = findRoom(lowestAddress(), bytes);
  if (!pages || mprotect(pages, bytes, PROT_READ | PROT_WRITE) != 0)
    return NULL;
  cursor = pages + bytes + GUARD_BYTES;
  return pages;
}

size_t gpuemu_freeBytes(void) {
  size_t total = gpuemu_options.memory_bytes, used = device_bytes_used[gpuemu_currentDevice()];
  return total > used ? total - used : 0;
}

static void account(const Allocation *allocation, int sign) {
  bool on_device = allocation->space == SPACE_DEVICE;
  gpuemu_count(on_device ? COUNT_LIVE_DEVICE_ALLOCATIONS : COUNT_LIVE_HOST_ALLOCATIONS, sign);
  if (on_device)
    device_bytes_used[allocation->device] += sign * allocation->bytes;
}

CUresult gpuemu_allocate(Space space, size_t bytes, void **start) {
  if (bytes == 0)
    return gpuemu_error(CUDA_ERROR_INVALID_VALUE, "an allocation of zero bytes");
  if (!reserveArena() || bytes > (space == SPACE_DEVICE ? gpuemu_freeBytes() : arena_bytes))
    return gpuemu_refuse(CUDA_ERROR_OUT_OF_MEMORY, "the emulated device is full");
  size_t page_bytes = gpuemu_roundUp(bytes, gpuemu_pageBytes());
  Allocation *allocation = malloc(sizeof *allocation);
  char *pages = allocation ? takePages(page_bytes) : NULL;
  if (!pages) {
    free(allocation);
    return gpuemu_refuse(CUDA_ERROR_OUT_OF_MEMORY, "the host has no room for emulated memory");
  }

  /* The allocation ends at the guard, as nearly as its alignment allows. */
  size_t alignment = gpuemu_options.alignment;
  if (space != SPACE_DEVICE && alignment < HOST_ALIGNMENT)
    alignment = HOST_ALIGNMENT;
  *start = pages + page_bytes - gpuemu_roundUp(bytes, alignment);
  gpuemu_poison(pages, page_bytes);
  if (space == SPACE_DEVICE)
    mprotect(pages, page_bytes, PROT_NONE);

  Allocation **link = &allocations;
  while (*link && (*link)->pages > pages)
    link = &(*link)->next;
  *allocation = (Allocation){space, *start, pages, bytes, page_bytes, *link, gpuemu_currentDevice()};
  *link = allocation;
  account(allocation, 1);
  return CUDA_SUCCESS;
}

void gpuemu_free(Allocation *allocation) {
  Allocation **link = &allocations;
  while (*link != allocation)
    link = &(*link)->next;
  *link = allocation->next;
  mmap(allocation->pages, allocation->page_bytes, PROT_NONE, RESERVED | MAP_FIXED, -1, 0);
  account(allocation, -1);
  free(allocation);
}

CUresult gpuemu_register(void *start, size_t bytes) {
  uintptr_t first = (uintptr_t)start, skew = first % gpuemu_pageBytes();
  if (!bytes || gpuemu_inArena(first) || msync((char *)start - skew, bytes + skew, MS_ASYNC) != 0)
    return gpuemu_refuse(CUDA_ERROR_INVALID_VALUE, "the range is not ordinary host memory");
  for (const Allocation *each = registrations; each; each = each->next)
    if (first < (uintptr_t)each->start + each->bytes && (uintptr_t)each->start < first + bytes)
      return gpuemu_refuse(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "the ranges overlap");
  Allocation *added = malloc(sizeof *added);
  if (!added)
    return gpuemu_refuse(CUDA_ERROR_OUT_OF_MEMORY, "the host has no room for a registration");
  *added = (Allocation){SPACE_REGISTERED, start, .bytes = bytes, .next = registrations};
  registrations = added;
  gpuemu_count(COUNT_LIVE_REGISTRATIONS, 1);
  return CUDA_SUCCESS;
}

CUresult gpuemu_unregister(void *start) {
  Allocation **link = &registrations;
  while (*link && (*link)->start != start)
    link = &(*link)->next;
  Allocation *found = *link;
  if (!found)
    return gpuemu_error(CUDA_ERROR_INVALID_VALUE, "%p is not registered", start);
  *link = found->next;
  free(found);
  gpuemu_count(COUNT_LIVE_REGISTRATIONS, -1);
  return CUDA_SUCCESS;
}

bool gpuemu_inArena(uintptr_t address) { return address - (uintptr_t)arena < arena_bytes; }

Allocation *gpuemu_allocationAt(uintptr_t address) {
  Allocation *allocation = gpuemu_inArena(address) ? allocations : registrations;
  while (allocation && address - (uintptr_t)allocation->start >= allocation->bytes)
    allocation = allocation->next;
  return allocation;
}

void gpuemu_describeAddress(uintptr_t address, char *text, size_t size) {
  static const char *const names[] = {"device", "managed", "pinned"};
  snprintf(text, size, "address %#zx, in no live allocation", (size_t)address);
  for (const Allocation *each = allocations; each; each = each->next) {
    intptr_t offset = (intptr_t)(address - (uintptr_t)each->start);
    if (offset >= -GUARD_BYTES / 2 && offset < (intptr_t)each->bytes + GUARD_BYTES / 2)
      snprintf(text, size, "offset %td of a %s allocation of %zu bytes", offset,
               names[each->space], each->bytes);
  }
}

void gpuemu_exposeRange(uintptr_t start, size_t bytes, bool open) {
  size_t skew = start % gpuemu_pageBytes();
  mprotect((void *)(start - skew), bytes + skew, open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void gpuemu_exposeAll(bool open) {
  for (const Allocation *each = allocations; each; each = each->next)
    if (each->space == SPACE_DEVICE)
      gpuemu_exposeRange((uintptr_t)each->pages, each->page_bytes, open);
}

uintptr_t gpuemu_findStrayWrite(void) {
  for (const Allocation *each = allocations; each; each = each->next) {
    char *end = each->start + each->bytes;
    size_t before = each->start - each->pages, after = each->page_bytes - before - each->bytes;
    char *stray = gpuemu_findUnpoisoned(end, after);
    if (stray || (stray = gpuemu_findUnpoisoned(each->pages, before))) {
      gpuemu_poison(each->pages, before);
      gpuemu_poison(end, after);
      return (uintptr_t)stray;
    }
  }
  return 0;
}
