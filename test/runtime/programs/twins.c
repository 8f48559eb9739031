/* Kernels for the emulator. Their last argument is a flaw to commit, or 0 for none. */
#include "harness.h"

enum { BLOCKS = 3, THREADS = 64, CELLS = BLOCKS * THREADS };

#define TWIN(name)                                                                                \
  static void name(void **params, PollyThread *thread)
#define IN PARAM(long *, 0)
#define OUT PARAM(long *, 1)
#define FLAW PARAM(long, 3)
#define SHARED ((long *)thread->shared)
#define LOCAL ((long)thread->thread_index[0])
#define GLOBAL globalIndex(thread)

static Program program;

/* Each of the next four computes out[i] = 10 * in[i] by way of other threads' work. */
TWIN(barrier) {
  SHARED[THREADS - 1 - LOCAL] = IN[GLOBAL - LOCAL + THREADS - 1 - LOCAL];
  if (FLAW == 0 || (FLAW == 2 && LOCAL != 5))
    thread->barrier(thread);
  OUT[GLOBAL] = 10UL * SHARED[LOCAL];
}

TWIN(gather) {
  if (FLAW && LOCAL == 40)
    return;
  long all[32], value = IN[GLOBAL];
  for (int round = 0; round < 32; round++) {
    thread->warp_gather(thread, &value, all, sizeof value);
    value = all[(LOCAL + 1) % 32];
  }
  OUT[GLOBAL] = 10UL * value;
}

TWIN(async) {
  thread->copy_async(thread, &SHARED[LOCAL], (char *)&IN[GLOBAL] + (FLAW == 3), 8);
  if (FLAW != 2)
    thread->copy_commit(thread);
  if (FLAW == 0)
    thread->copy_commit(thread);
  thread->copy_wait(thread, FLAW != 2);
  OUT[GLOBAL] = 10UL * SHARED[LOCAL];
}

TWIN(grid) {
  long stride = thread->grid_size[0] * THREADS;
  for (long i = GLOBAL; i < CELLS; i += stride)
    IN[CELLS - 1 - i] *= 10;
  if (FLAW == 0 || (FLAW == 2 && thread->block_index[0] != 1))
    thread->grid_barrier(thread);
  for (long i = GLOBAL; i < CELLS; i += stride)
    OUT[i] = IN[i];
}

TWIN(reads) { OUT[GLOBAL] = 10UL * IN[GLOBAL + FLAW]; }
TWIN(writes) { OUT[GLOBAL + FLAW] = 10UL * IN[GLOBAL]; }
TWIN(shared) { OUT[GLOBAL] = SHARED[LOCAL + FLAW] = 10UL * IN[GLOBAL]; }
TWIN(traps) { OUT[GLOBAL] = FLAW ? (__builtin_trap(), 0) : 10UL * IN[GLOBAL]; }

/* Right only if shared memory survives from an earlier block, or starts at zero. */
TWIN(stale) {
  OUT[GLOBAL] = 10UL * IN[GLOBAL] + SHARED[LOCAL] * FLAW;
  SHARED[LOCAL] = 0;
}

static const struct {
  const char *name;
  PollyTwin *twin;
  uint32_t flags;
} kernels[] = {{"barrier", barrier, POLLY_KERNEL_SYNCHRONIZES},
               {"gather", gather, POLLY_KERNEL_SYNCHRONIZES},
               {"async", async, POLLY_KERNEL_SYNCHRONIZES},
               {"grid", grid, POLLY_KERNEL_COOPERATIVE},
               {"undeclared", barrier, 0},
               {"reads", reads, 0},
               {"reads_on_fibers", reads, POLLY_KERNEL_SYNCHRONIZES},
               {"writes", writes, 0},
               {"shared", shared, 0},
               {"traps", traps, 0},
               {"stale", stale, 0}};

/* Runs one kernel with each flaw in turn, and prints right, wrong or refused. */
SCENARIO(twin) {
  size_t k = 0;
  while (strcmp(kernels[k].name, arguments[0]) != 0)
    k++;
  describe(&program, "", kernels[k].twin, kernels[k].flags, 0);
  program.variant.shared_bytes = 8 * THREADS;
  unsigned blocks = kernels[k].flags & POLLY_KERNEL_COOPERATIVE ? 1000 : BLOCKS;
  while (*++arguments) {
    long in[CELLS], out[CELLS];
    int outcome = runCopying(&program, blocks, THREADS, fill(in, CELLS), out, CELLS,
                             atol(*arguments));
    puts(outcome != POLLY_REGION_DONE ? "refused" : isScaled(out, CELLS) ? "right" : "wrong");
  }
}

static PollyGPUDevicePtr *beginWithMemory(PollyTwin *twin, long bytes) {
  describe(&program, "", twin, 0, 0);
  CHECK(polly_beginRegion(&program.region, NULL, 0));
  return polly_allocateMemoryForDevice(bytes);
}

static int endWithMemory(PollyGPUDevicePtr *memory, void *host, long bytes) {
  polly_copyFromDeviceToHost(memory, host, bytes);
  polly_freeDeviceMemory(memory);
  return polly_endRegion(&program.region);
}

SCENARIO(missing_copy) {
  double values[4] = {0};
  CHECK(endWithMemory(beginWithMemory(scaleTwin, 32), values, 32) == POLLY_REGION_DONE);
  for (int i = 0; i < 4; i++)
    CHECK(values[i] != values[i]);
}

SCENARIO(host_reads_device) {
  printf("%d\n", *(volatile char *)polly_getDevicePtr(polly_allocateMemoryForDevice(1)));
}

SCENARIO(work_waits) {
  long *array = fill(polly_mallocManaged(256), 32);
  describe(&program, "", scaleTwin, 0, POLLY_REGION_MANAGED);
  CHECK(polly_beginRegion(&program.region, NULL, 0));
  launch(&program, 1, 32, array, array, 32, 1);
  CHECK(array[31] == 32 && COUNT("kernel") == 0);
  polly_synchronizeDevice();
  CHECK(isScaled(array, 32) && polly_endRegion(&program.region) == POLLY_REGION_DONE);
}

TWIN(usesHostPointer) { OUT[LOCAL] = FLAW ? *IN : (long)IN; }

SCENARIO(host_pointer) {
  long host = 7, result = 0;
  PollyGPUDevicePtr *memory = beginWithMemory(usesHostPointer, 8);
  launch(&program, 1, 1, &host, polly_getDevicePtr(memory), 1, atol(arguments[0]));
  int outcome = endWithMemory(memory, &result, 8);
  puts(outcome != POLLY_REGION_DONE ? "refused" : result == (long)&host ? "right" : "wrong");
}

/* Appends its own number, counted over all three dimensions of the grid and the block. */
TWIN(appends) {
  long number = 0;
  for (int axis = 0; axis < 3; axis++)
    number = number * thread->grid_size[axis] + thread->block_index[axis];
  for (int axis = 0; axis < 3; axis++)
    number = number * thread->block_size[axis] + thread->thread_index[axis];
  OUT[++OUT[0]] = number;
}

SCENARIO(order) {
  static long order[4096];
  unsigned size[6];
  for (int i = 0; i < 6; i++)
    size[i] = strtoul(arguments[i], NULL, 10);
  describe(&program, "", appends, arguments[6] ? POLLY_KERNEL_SYNCHRONIZES : 0, 0);
  CHECK(polly_beginRegion(&program.region, NULL, 0));
  PollyGPUDevicePtr *memory = polly_allocateMemoryForDevice(sizeof order);
  polly_copyFromHostToDevice(order, memory, sizeof order);
  void *out = polly_getDevicePtr(memory);
  long unused = 0;
  polly_launchKernel3D(polly_getKernel("", "kernel"), size[0], size[1], size[2], size[3], size[4],
                       size[5], (void *[]){&unused, &out, &unused, &unused});
  if (endWithMemory(memory, order, sizeof order) != POLLY_REGION_DONE)
    puts("refused");
  for (long i = 1; i <= order[0]; i++)
    printf("%ld\n", order[i]);
}
