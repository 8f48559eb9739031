/* Pools, the managed heap and staged copies. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "core/driver.h"
#include "harness.h"

static Program program;

static void inThreads(void *(*work)(void *)) {
  pthread_t threads[4];
  for (long i = 0; i < 4; i++)
    pthread_create(&threads[i], NULL, work, (void *)i);
  for (int i = 0; i < 4; i++)
    pthread_join(threads[i], NULL);
}

static PollyPoolStatus statusOf(int memory) {
  PollyPoolStatus status;
  CHECK(polly_poolStatus(POLLY_SELECTED_DEVICE, memory, &status) == POLLY_SUCCESS);
  return status;
}

/* An odd length at an odd address, into pages that have never been touched, and no further. The
 * source is overwritten as soon as the copy in has returned. */
static void *copyBothWays(void *seed) {
  long bytes = (5 << 20) + 12345;
  unsigned char *source = malloc(bytes + 3);
  unsigned char *target =
      mmap(NULL, bytes + 2, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (long i = 0; i < bytes; i++)
    source[i + 3] = (i + (long)seed) % 251 + 1;
  PollyGPUDevicePtr *memory = polly_allocateMemoryForDevice(bytes);
  polly_copyFromHostToDevice(source + 3, memory, bytes);
  memset(source, 0, bytes + 3);
  polly_copyFromDeviceToHost(memory, target + 1, bytes);
  polly_freeDeviceMemory(memory);
  CHECK(target[0] == 0 && target[bytes + 1] == 0);
  for (long i = 0; i < bytes; i++)
    CHECK(target[i + 1] == (i + (long)seed) % 251 + 1);
  free(source);
  return NULL;
}

SCENARIO(staged) {
  inThreads(copyBothWays);
  printf("%ld %ld\n", COUNT("cuMemcpyHtoD"), COUNT("cuMemcpyDtoH"));
}

/* Copies in an array that has never been touched. Prints the MiB that then have pages, to 8. */
SCENARIO(untouched_input) {
  enum { BYTES = 16 << 20 };
  void *array = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  describe(&program, scale_ptx, scaleTwin, 0, 0);
  CHECK(polly_beginRegion(&program.region, &(PollyArray){array, BYTES, atoi(*arguments)}, 1));
  PollyGPUDevicePtr *memory = polly_allocateMemoryForDevice(BYTES);
  polly_copyFromHostToDevice(array, memory, BYTES);
  polly_freeDeviceMemory(memory);
  CHECK(polly_endRegion(&program.region) == POLLY_REGION_DONE);
  long before = residentKibibytes();
  madvise(array, BYTES, MADV_DONTNEED);
  printf("%ld\n", (before - residentKibibytes() + 4096) / 8192 * 8);
}

static void *churn(void *seed) {
  enum { SLOTS = 50 };
  unsigned random = (unsigned)(long)seed, sizes[SLOTS] = {0};
  char *slots[SLOTS] = {0};
  for (int round = 0; round < 2000; round++) {
    int i = rand_r(&random) % SLOTS;
    unsigned size = 1 + rand_r(&random) % (2 << rand_r(&random) % 13);
    for (unsigned k = 0; k < sizes[i]; k += 7)
      CHECK(slots[i][k] == (char)(i + (long)seed * SLOTS));
    if (round % 2) {
      polly_freeManaged(slots[i]);
      slots[i] = NULL;
    }
    CHECK((uintptr_t)(slots[i] = polly_reallocManaged(slots[i], size)) % 16 == 0);
    memset(slots[i], i + (long)seed * SLOTS, sizes[i] = size);
    polly_freeDeviceMemory(polly_allocateMemoryForDevice(size));
  }
  for (int i = 0; i < SLOTS; i++)
    polly_freeManaged(slots[i]);
  return NULL;
}

SCENARIO(churn) {
  inThreads(churn);
  CHECK(polly_trimPools() > 0);
  CHECK(!statusOf(POLLY_MEMORY_MANAGED).chunks && !statusOf(POLLY_MEMORY_DEVICE).chunks);
  printf("%ld %ld\n", COUNT("cuMemAlloc"), COUNT("cuMemHostAlloc"));
}

static void *freeIt(void *pointer) {
  polly_freeManaged(pointer);
  return NULL;
}

/* Another thread frees the memory that a kernel has yet to write. */
SCENARIO(free_with_work_queued) {
  describe(&program, scale_ptx, NULL, 0, 0);
  polly_initContext();
  long *old = fill(polly_mallocManaged(800), 100);
  launch(&program, 4, 32, old, old, 100, 1);
  pthread_t thread;
  pthread_create(&thread, NULL, freeIt, old);
  pthread_join(thread, NULL);
  long *reused = fill(polly_mallocManaged(800), 100);
  polly_synchronizeDevice();
  CHECK(reused == old && reused[99] == 100);
}

/* Prints how often the driver had been started after the small requests. */
SCENARIO(small_before_large) {
  describe(&program, scale_ptx, scaleTwin, 0, POLLY_REGION_MANAGED);
  for (int i = 0; i < 100000; i++)
    polly_freeManaged(polly_reallocManaged(polly_mallocManaged(i % 5000), i % 9000 + 1));
  long *in = fill(polly_mallocManaged(800), 100);
  printf("%ld\n", COUNT("cuInit"));
  long *out = polly_mallocManaged(1 << 20);
  PollyArray arrays[] = {{in, 800, POLLY_ARRAY_READ}, {out, 800, POLLY_ARRAY_WRITE}};
  CHECK(polly_beginRegion(&program.region, arrays, 2));
  launch(&program, 4, 32, in, out, 100, 1);
  polly_synchronizeDevice();
  CHECK(polly_endRegion(&program.region) == POLLY_REGION_DONE && isScaled(out, 100));
  fflush(stdout);
  pid_t child = fork();
  if (child == 0)
    _Exit(in[99]++ != 100);
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0 && in[99] == 100);
  polly_freeManaged(in), polly_freeManaged(out);
}

/* The arrays start in registered memory, and end in it or not, as the arguments say. */
SCENARIO(partly_registered) {
  long n = atol(arguments[0]), first = atol(arguments[1]), count = atol(arguments[2]);
  describe(&program, scale_ptx, scaleTwin, 0, 0);
  long *arrays[] = {fill(aligned_alloc(4096, 8 * n), n), aligned_alloc(4096, 8 * n)};
  PollySlice parts[2];
  for (int i = 0; i < 2; i++)
    CHECK(polly_registerBuffer(&parts[i], arrays[i] + first, POLLY_ELEMENT('i', 8), count, 0, NULL,
                               NULL) == POLLY_SUCCESS);
  CHECK(runCopying(&program, n / 256, 256, arrays[0], arrays[1], n, 1) == POLLY_REGION_DONE);
  CHECK(isScaled(arrays[1], n));
  for (int i = 0; i < 2; i++)
    polly_releaseBuffer(parts[i].buffer), free(arrays[i]);
}

SCENARIO(backing) {
  polly_freeManaged(polly_mallocManaged(1 << 20));
  printf("%ld %ld\n", COUNT("cuMemAllocManaged"), COUNT("cuMemHostAlloc"));
}

SCENARIO(leak) {
  static PollyGPUDevicePtr *volatile kept;
  kept = polly_allocateMemoryForDevice(1000);
  if (!*arguments)
    polly_freeDeviceMemory(kept);
}

static int runManaged(long *array, long n) {
  describe(&program, scale_ptx, scaleTwin, 0, POLLY_REGION_MANAGED);
  if (!polly_beginRegion(&program.region, &(PollyArray){fill(array, n), 8 * n, POLLY_ARRAY_WRITE}, 1))
    return NOT_BEGUN;
  launch(&program, (n + 255) / 256, 256, array, array, n, 1);
  polly_synchronizeDevice();
  return polly_endRegion(&program.region);
}

static long *outliving;

static void afterTheDriver(void) {
  CHECK(isScaled(outliving, 100));
  polly_freeManaged(outliving);
  long *late = polly_mallocManaged(800);
  puts(runManaged(late, 100) == NOT_BEGUN ? "cpu" : "device");
  polly_freeManaged(late);
}

/* The handler is registered before the driver's own, and so runs after it. */
SCENARIO(late_exit_handler) {
  atexit(afterTheDriver);
  CHECK(runManaged(outliving = polly_mallocManaged(800), 100) == POLLY_REGION_DONE);
}

SCENARIO(prefetch) {
  long n = atol(*arguments), *array = polly_mallocManaged(8 * n);
  int outcome = runManaged(array, n);
  if (outcome == POLLY_REGION_FAILED)
    polly_reportFailure();
  CHECK(outcome == POLLY_REGION_DONE ? isScaled(array, n) : array[n - 1] == n);
  polly_freeManaged(array);
  printf("%ld %ld\n", COUNT("cuLaunchKernel"), COUNT("cuMemPrefetchAsync"));
}

/* What cudaMallocManaged does. It asks the emulator by name, and so never a real driver. */
SCENARIO(programs_own_managed_memory) {
  const Driver *driver = gpuemu_driver();
  CUcontext context;
  CUdeviceptr address;
  CHECK(!driver->cuInit(0) && !driver->cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(!driver->cuCtxPushCurrent(context));
  CHECK(!driver->cuMemAllocManaged(&address, 800, CU_MEM_ATTACH_GLOBAL));
  CHECK(runManaged((long *)address, 100) == POLLY_REGION_DONE && isScaled((long *)address, 100));
  CHECK(statusOf(POLLY_MEMORY_MANAGED).chunks == 0 && COUNT("cuMemAllocManaged") == 1);
  CHECK(!driver->cuMemFree(address));
}

SCENARIO(moved_variables) {
  static long original[100], *slot;
  char frame;
  fill(original, 100);
  polly_initContext();
  long *moved = polly_moveGlobal((void **)&slot, original, sizeof original, 512);
  CHECK(moved == slot && (uintptr_t)moved % 512 == 0 && moved[99] == 100);
  void *entry = polly_markStack(&frame);
  CHECK(runManaged(polly_allocateStack(&frame, 800, 8), 100) == POLLY_REGION_DONE);
  void *inner = polly_markStack(NULL);
  polly_allocateStack(&frame, 800, 8);
  polly_releaseStack(&frame, inner);
  CHECK(statusOf(POLLY_MEMORY_MANAGED).blocks == 2);
  polly_releaseStack(&frame, entry);
  CHECK(statusOf(POLLY_MEMORY_MANAGED).blocks == 1);
}
