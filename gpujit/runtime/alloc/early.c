#include "alloc/early.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "alloc/chunks.h"
#include "core/hooks.h"
#include "core/process.h"

/* Each page holds cells of one size, which is a power of two. */
enum { LEAST_SHIFT = 4, PAGE_SHIFT = 14, PAGE_COUNT = 256, PAGE_BYTES = 1 << PAGE_SHIFT };

typedef struct Cell {
  struct Cell *next;
} Cell;

/* Written under LOCK_EARLY. */
static _Atomic(char *) arena;
static atomic_bool is_closed;
static unsigned char shifts[PAGE_COUNT];
static size_t pages_used;
static Cell *free_cells[PAGE_SHIFT + 1];

static void addPage(unsigned shift) {
  if (!arena) {
    void *start = mmap(NULL, (size_t)PAGE_COUNT * PAGE_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    arena = start == MAP_FAILED ? NULL : start;
  }
  if (!arena || pages_used == PAGE_COUNT)
    return;
  char *page = arena + pages_used * PAGE_BYTES;
  shifts[pages_used++] = (unsigned char)shift;
  for (size_t offset = PAGE_BYTES; offset;) {
    Cell *cell = (Cell *)(page + (offset -= (size_t)1 << shift));
    cell->next = free_cells[shift];
    free_cells[shift] = cell;
  }
}

void *gpurt_takeEarly(size_t bytes, size_t alignment) {
  enum { ARENA_ALIGNMENT = 4096 };
  if (is_closed || bytes > PAGE_BYTES || alignment > ARENA_ALIGNMENT)
    return NULL;
  unsigned shift = LEAST_SHIFT;
  while ((size_t)1 << shift < bytes || (size_t)1 << shift < alignment)
    shift++;
  gpurt_lock(LOCK_EARLY);
  if (!is_closed && !free_cells[shift])
    addPage(shift);
  Cell *cell = is_closed ? NULL : free_cells[shift];
  if (cell)
    free_cells[shift] = cell->next;
  gpurt_unlock(LOCK_EARLY);
  return cell;
}

BEFORE_SANITIZERS size_t gpurt_earlyBytes(const void *pointer) {
  char *start = arena;
  size_t page = ((uintptr_t)pointer - (uintptr_t)start) >> PAGE_SHIFT;
  return start && page < PAGE_COUNT ? (size_t)1 << shifts[page] : 0;
}

void gpurt_returnEarly(void *pointer) {
  Cell *cell = pointer, **list = &free_cells[__builtin_ctzl(gpurt_earlyBytes(pointer))];
  gpurt_lock(LOCK_EARLY);
  cell->next = *list;
  *list = cell;
  gpurt_unlock(LOCK_EARLY);
}

/* If the driver refuses, these are ordinary memory, and regions that use them run on the CPU. */
void gpurt_publishEarly(const Driver *driver) {
  if (is_closed)
    return;
  gpurt_lock(LOCK_EARLY);
  if (!is_closed && pages_used)
    driver->cuMemHostRegister(arena, pages_used * PAGE_BYTES,
                              CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  is_closed = true;
  gpurt_unlock(LOCK_EARLY);
}
