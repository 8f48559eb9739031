/* Takes a launch's blocks in a shuffled order, and gives each its shared memory. */
#include "grid.h"

#include <stdio.h>
#include <sys/mman.h>

#include "arena.h"
#include "lanes.h"

enum {
  SHARED_ALIGNMENT = 128,
  SHARED_AREA_BYTES = 256 << 10,
  SHARED_GUARD_BYTES = 256 << 10,
  SHARED_STRIDE = SHARED_GUARD_BYTES + SHARED_AREA_BYTES,
  /* So much is checked for writes in front of shared memory, where no guard page can be. */
  SHARED_APRON_BYTES = 512
};

static const Launch *launch;
static char *shared_areas; /* a guard, then an area and a guard for each resident block */
static PollyThread blocks[MAX_RESIDENT_BLOCKS];
static uint32_t thread_order[MAX_BLOCK_THREADS][3];

static void reserveSharedAreas(void) {
  char *start = mmap(NULL, MAX_RESIDENT_BLOCKS * SHARED_STRIDE + SHARED_GUARD_BYTES, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < MAX_RESIDENT_BLOCKS; i++)
    if (start == MAP_FAILED || mprotect(start + i * SHARED_STRIDE + SHARED_GUARD_BYTES,
                                        SHARED_AREA_BYTES, PROT_READ | PROT_WRITE) != 0)
      gpuemu_throw("the host has no room for shared memory");
  shared_areas = start;
}

static size_t paddedSharedBytes(void) {
  return gpuemu_roundUp(launch->shared_bytes, SHARED_ALIGNMENT);
}

/* Shared memory ends at a guard, as nearly as its alignment allows. */
static char *sharedMemory(unsigned slot) {
  return shared_areas + (slot + 1) * SHARED_STRIDE - paddedSharedBytes();
}

static void undeclared(PollyThread *thread) {
  (void)thread;
  gpuemu_throw("a kernel without POLLY_KERNEL_SYNCHRONIZES uses a barrier, a warp operation or an "
               "asynchronous copy");
}

static void undeclaredGather(PollyThread *thread, const void *mine, void *all, uint32_t bytes) {
  (void)mine, (void)all, (void)bytes;
  undeclared(thread);
}

static void undeclaredCopy(PollyThread *thread, void *shared, const void *global, uint32_t bytes) {
  (void)shared, (void)global, (void)bytes;
  undeclared(thread);
}

static void undeclaredWait(PollyThread *thread, uint32_t groups_left) {
  (void)groups_left;
  undeclared(thread);
}

static void openBlock(unsigned slot, uint64_t number) {
  const uint32_t *grid = launch->grid, *block = launch->block;
  char *shared = sharedMemory(slot);
  gpuemu_poison(shared - SHARED_APRON_BYTES, SHARED_APRON_BYTES + paddedSharedBytes());
  blocks[slot] = (PollyThread){
      .block_index = {number % grid[0], number / grid[0] % grid[1], number / grid[0] / grid[1]},
      .block_size = {block[0], block[1], block[2]},
      .grid_size = {grid[0], grid[1], grid[2]},
      .shared = shared,
      .barrier = undeclared,
      .grid_barrier = undeclared,
      .warp_gather = undeclaredGather,
      .copy_async = undeclaredCopy,
      .copy_commit = undeclared,
      .copy_wait = undeclaredWait};
}

static void closeBlock(unsigned slot) {
  gpuemu_running = NULL;
  char *shared = sharedMemory(slot);
  size_t bytes = launch->shared_bytes;
  char *stray = gpuemu_findUnpoisoned(shared + bytes, paddedSharedBytes() - bytes);
  if (stray || (stray = gpuemu_findUnpoisoned(shared - SHARED_APRON_BYTES, SHARED_APRON_BYTES))) {
    char text[128];
    snprintf(text, sizeof text, "illegal write at offset %td of %zu bytes of shared memory",
             stray - shared, bytes);
    gpuemu_throw(text);
  }
}

static void shuffleThreads(uint32_t count) {
  const uint32_t *block = launch->block;
  for (uint32_t i = 0; i < count; i++) {
    uint32_t *place = thread_order[gpuemu_randomBelow(i + 1)];
    const uint32_t index[3] = {i % block[0], i / block[0] % block[1], i / block[0] / block[1]};
    for (int axis = 0; axis < 3; axis++) {
      thread_order[i][axis] = place[axis];
      place[axis] = index[axis];
    }
  }
}

/* Each block starts at another place in the launch's order of threads. */
static void runAsPlainCalls(PollyThread *thread, uint32_t count) {
  PollyTwin *twin = launch->function->twin;
  gpuemu_running = thread;
  for (uint32_t i = 0, at = gpuemu_randomBelow(count); i < count; i++) {
    for (int axis = 0; axis < 3; axis++)
      thread->thread_index[axis] = thread_order[at][axis];
    twin(launch->params, thread);
    if (++at == count)
      at = 0;
  }
}

/* Steps of this size visit every number below `count` once, with no table of that length. */
static uint64_t coprimeStep(uint64_t count) {
  for (;;) {
    uint64_t step = (gpuemu_random() >> 16) % count + 1, a = step, b = count;
    while (b) {
      uint64_t rest = a % b;
      a = b;
      b = rest;
    }
    if (a == 1)
      return step;
  }
}

static void runBlocks(void) {
  if (!shared_areas)
    reserveSharedAreas();
  uint64_t count = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
  uint32_t threads = launch->block[0] * launch->block[1] * launch->block[2];
  bool on_fibers = launch->function->flags & (POLLY_KERNEL_SYNCHRONIZES | POLLY_KERNEL_COOPERATIVE);
  if (!on_fibers)
    shuffleThreads(threads);
  unsigned resident = launch->cooperative && on_fibers ? (unsigned)count : 1;
  uint64_t step = coprimeStep(count), number = (gpuemu_random() >> 16) % count;
  for (uint64_t done = 0; done < count; done += resident) {
    for (unsigned slot = 0; slot < resident; slot++, number = (number + step) % count)
      openBlock(slot, number);
    if (on_fibers)
      gpuemu_runLanes(launch, blocks, resident);
    else
      runAsPlainCalls(&blocks[0], threads);
    for (unsigned slot = 0; slot < resident; slot++)
      closeBlock(slot);
  }
}

static void describeTrap(const Trap *trap, char *report, size_t size) {
  const PollyThread *thread = gpuemu_running;
  char who[128] = "", where[128] = "";
  if (thread)
    snprintf(who, sizeof who, ", block (%u,%u,%u), thread (%u,%u,%u)", thread->block_index[0],
             thread->block_index[1], thread->block_index[2], thread->thread_index[0],
             thread->thread_index[1], thread->thread_index[2]);
  if (trap->code == CUDA_ERROR_ILLEGAL_ADDRESS) {
    intptr_t offset = thread ? (intptr_t)(trap->address - (uintptr_t)thread->shared) : INTPTR_MAX;
    if (offset > -SHARED_STRIDE && offset < (intptr_t)paddedSharedBytes() + SHARED_GUARD_BYTES)
      snprintf(where, sizeof where, "offset %td of %u bytes of shared memory", offset,
               launch->shared_bytes);
    else
      gpuemu_describeAddress(trap->address, where, sizeof where);
  }
  snprintf(report, size, "%s%s: %s%s%s", launch->function->name, who, trap->text,
           *where ? " at " : "", where);
}

/* Spreads neighbouring seeds over the generator's whole state. */
static uint64_t scramble(uint64_t value) {
  value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9u;
  value = (value ^ value >> 27) * 0x94D049BB133111EBu;
  return value ^ value >> 31;
}

const Trap *gpuemu_runGrid(const Launch *to_run, char *report, size_t size) {
  launch = to_run;
  gpuemu_running = NULL;
  gpuemu_random_state = scramble(launch->seed);
  const Trap *trap = gpuemu_catch(runBlocks);
  if (trap) {
    gpuemu_abandonLanes();
    describeTrap(trap, report, size);
  }
  return trap;
}
