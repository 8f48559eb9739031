#include "lanes.h"

#include <string.h>
#include <sys/mman.h>

#include "arena.h"
#include "fiber.h"

enum {
  MAX_LANES = MAX_RESIDENT_BLOCKS * MAX_BLOCK_THREADS,
  STACK_BYTES = 256 << 10,
  MAX_GATHER_BYTES = 64,
  MAX_COPIES = 1024
};

/* An asynchronous copy that has been read but has not landed. */
typedef struct {
  char *destination;
  uint32_t bytes, group;
  char data[16];
} Copy;

typedef struct {
  uint32_t arrived, bytes;
  /* The first lane to leave a gather may enter the next before the last has read this one. */
  unsigned turn;
  char values[2][WARP_LANES * MAX_GATHER_BYTES];
} Warp;

typedef enum { WAITS_FOR_NOTHING, WAITS_FOR_WARP, WAITS_FOR_BLOCK, WAITS_FOR_GRID } Wait;

/* One GPU thread. */
typedef struct {
  PollyThread thread; /* first, so that the operations can get back to the lane */
  Fiber fiber;
  Wait wait;
  uint32_t block, index; /* among the resident blocks, and within its block */
  uint32_t copy_count, open_group;
  char *stack; /* kept from launch to launch, with the array of copies above it */
} Lane;

static Lane lanes[MAX_LANES];
static Warp warps[MAX_RESIDENT_BLOCKS][MAX_BLOCK_THREADS / WARP_LANES];
static uint32_t at_barrier[MAX_RESIDENT_BLOCKS], at_grid_barrier;

/* A stack, so that a warp or block that is released runs on as far as it can before any other:
 * the order that a missing barrier survives least. */
static Lane *ready[MAX_LANES];
static uint32_t ready_count;

static const Launch *launch;
static uint32_t block_threads, lane_count, unfinished;
static Lane *current;
static Fiber scheduler;
static const char *mistake;

const PollyThread *volatile gpuemu_running;
uint64_t gpuemu_random_state;

static void release(Lane *first, uint32_t count) {
  Lane **batch = ready + ready_count;
  for (uint32_t i = 0; i < count; i++) {
    uint32_t place = gpuemu_randomBelow(i + 1);
    batch[i] = batch[place];
    batch[place] = first + i;
  }
  ready_count += count;
}

static Fiber *nextFiber(void) {
  if (ready_count == 0)
    return &scheduler;
  current = ready[--ready_count];
  gpuemu_running = &current->thread;
  return &current->fiber;
}

static inline void suspend(Lane *lane, Wait wait) {
  lane->wait = wait;
  Fiber *next = nextFiber();
  if (next != &lane->fiber)
    gpuemu_switchFiber(&lane->fiber, next);
}

/* Does not return if the condition fails. */
static inline void require(Lane *lane, bool condition, const char *otherwise) {
  if (!condition) {
    mistake = otherwise;
    gpuemu_switchFiber(&lane->fiber, &scheduler);
  }
}

static void barrier(PollyThread *thread) {
  Lane *lane = (Lane *)thread;
  if (++at_barrier[lane->block] == block_threads) {
    at_barrier[lane->block] = 0;
    release(lane - lane->index, block_threads);
  }
  suspend(lane, WAITS_FOR_BLOCK);
}

static void gridBarrier(PollyThread *thread) {
  Lane *lane = (Lane *)thread;
  require(lane, launch->cooperative, "grid barrier in a launch that is not cooperative");
  if (++at_grid_barrier == lane_count) {
    at_grid_barrier = 0;
    release(lanes, lane_count);
  }
  suspend(lane, WAITS_FOR_GRID);
}

static void warpGather(PollyThread *thread, const void *mine, void *all, uint32_t bytes) {
  Lane *lane = (Lane *)thread;
  Warp *warp = &warps[lane->block][lane->index / WARP_LANES];
  uint32_t position = lane->index % WARP_LANES;
  require(lane, bytes <= MAX_GATHER_BYTES, "warp operation on more than 64 bytes a lane");
  require(lane, warp->arrived == 0 || warp->bytes == bytes,
          "divergent warp operation: the lanes disagree on its size");
  char *values = warp->values[warp->turn];
  memcpy(values + position * bytes, mine, bytes);
  warp->bytes = bytes;
  if (++warp->arrived == WARP_LANES) {
    warp->arrived = 0;
    warp->turn ^= 1;
    release(lane - position, WARP_LANES);
  }
  suspend(lane, WAITS_FOR_WARP);
  memcpy(all, values, WARP_LANES * bytes);
}

static Copy *copiesOf(const Lane *lane) { return (Copy *)(lane->stack + STACK_BYTES); }

static void copyAsync(PollyThread *thread, void *shared, const void *global, uint32_t bytes) {
  Lane *lane = (Lane *)thread;
  size_t offset = (uintptr_t)shared - (uintptr_t)thread->shared;
  require(lane, bytes == 4 || bytes == 8 || bytes == 16,
          "asynchronous copy of other than 4, 8 or 16 bytes");
  require(lane, (((uintptr_t)shared | (uintptr_t)global) & (bytes - 1)) == 0,
          "misaligned asynchronous copy");
  require(lane, offset < launch->shared_bytes && offset + bytes <= launch->shared_bytes,
          "asynchronous copy to outside shared memory");
  require(lane, lane->copy_count < MAX_COPIES, "more than 1024 asynchronous copies in flight");
  Copy *copy = &copiesOf(lane)[lane->copy_count++];
  *copy = (Copy){.destination = shared, .bytes = bytes, .group = lane->open_group};
  memcpy(copy->data, global, bytes);
  /* On a GPU it may land at any moment, so the old contents are no safer to read than the new. */
  gpuemu_poison(shared, bytes);
}

static void copyCommit(PollyThread *thread) { ((Lane *)thread)->open_group++; }

static void copyWait(PollyThread *thread, uint32_t groups_left) {
  Lane *lane = (Lane *)thread;
  Copy *copies = copiesOf(lane);
  uint32_t landed = 0;
  for (; landed < lane->copy_count && lane->open_group - copies[landed].group > groups_left;
       landed++)
    memcpy(copies[landed].destination, copies[landed].data, copies[landed].bytes);
  lane->copy_count -= landed;
  memmove(copies, copies + landed, lane->copy_count * sizeof *copies);
}

static Fiber *runLane(void) {
  Lane *lane = current;
  launch->function->twin(launch->params, &lane->thread);
  lane->wait = WAITS_FOR_NOTHING;
  unfinished--;
  return nextFiber();
}

static char *newStack(void) {
  size_t guard = gpuemu_pageBytes(), bytes = STACK_BYTES + MAX_COPIES * sizeof(Copy);
  char *start = mmap(NULL, guard + bytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (start == MAP_FAILED || mprotect(start + guard, bytes, PROT_READ | PROT_WRITE) != 0)
    gpuemu_throw("the host has no room for another thread's stack");
  return start + guard;
}

static void prepareLane(Lane *lane, const PollyThread *model, uint32_t block, uint32_t index) {
  if (!lane->stack)
    lane->stack = newStack();
  lane->thread = *model;
  lane->block = block;
  lane->index = index;
  lane->copy_count = lane->open_group = 0;
  /* Stacks start at different offsets in their pages, or all would share a few cache sets. */
  gpuemu_prepareFiber(&lane->fiber, lane->stack, STACK_BYTES - index * 7 % 48 * 64, runLane);
}

static void prepareBlock(PollyThread model, uint32_t block) {
  model.barrier = barrier;
  model.grid_barrier = gridBarrier;
  model.warp_gather = warpGather;
  model.copy_async = copyAsync;
  model.copy_commit = copyCommit;
  model.copy_wait = copyWait;
  uint32_t index = 0, *at = model.thread_index;
  for (at[2] = 0; at[2] < launch->block[2]; at[2]++)
    for (at[1] = 0; at[1] < launch->block[1]; at[1]++)
      for (at[0] = 0; at[0] < launch->block[0]; at[0]++, index++)
        prepareLane(&lanes[block * block_threads + index], &model, block, index);
  at_barrier[block] = 0;
  for (uint32_t i = 0; i * WARP_LANES < block_threads; i++)
    warps[block][i].arrived = 0;
}

/* Blames a lane in the narrowest wait, since wider ones may only be waiting for it. */
static void reportDeadlock(void) {
  static const char *const messages[] = {
      [WAITS_FOR_WARP] = "divergent warp operation: not all 32 lanes reach it",
      [WAITS_FOR_BLOCK] = "divergent barrier: not all threads of the block reach it",
      [WAITS_FOR_GRID] = "divergent grid barrier: not all threads of the grid reach it"};
  for (Wait wait = WAITS_FOR_WARP; wait <= WAITS_FOR_GRID; wait++)
    for (uint32_t i = 0; i < lane_count; i++)
      if (lanes[i].wait == wait) {
        gpuemu_running = &lanes[i].thread;
        gpuemu_throw(messages[wait]);
      }
}

void gpuemu_runLanes(const Launch *to_run, const PollyThread *blocks, unsigned count) {
  launch = to_run;
  block_threads = launch->block[0] * launch->block[1] * launch->block[2];
  unfinished = lane_count = count * block_threads;
  ready_count = at_grid_barrier = 0;
  mistake = NULL;
  for (uint32_t block = 0; block < count; block++)
    prepareBlock(blocks[block], block);
  release(lanes, lane_count);
  gpuemu_switchFiber(&scheduler, nextFiber());
  if (mistake)
    gpuemu_throw(mistake);
  if (unfinished)
    reportDeadlock();
}

void gpuemu_abandonLanes(void) {
  for (uint32_t i = 0; i < lane_count && lanes[i].stack; i++)
    gpuemu_abandonStack(lanes[i].stack, STACK_BYTES);
}
