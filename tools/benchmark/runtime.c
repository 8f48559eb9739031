/* The measurements of runtime.py. The copies' results are checked. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "GPUJIT.h"

enum { REPEATS = 5 };

static const char ptx[] = ".version 6.0\n.target sm_50\n.address_size 64\n"
                          ".visible .entry increment(.param .u64 cell) {\n"
                          "  .reg .b64 %a, %v;\n"
                          "  ld.param.u64 %a, [cell]; ld.u64 %v, [%a];\n"
                          "  add.s64 %v, %v, 1; st.u64 [%a], %v; ret;\n}\n";

static void twin(void **params, PollyThread *thread) {
  (void)thread;
  ++**(long **)params[0];
}

static const PollyKernelVariant variant = {ptx, twin, 50, 0};
static const PollyKernel kernel = {"increment", &variant, (const uint32_t[]){8}, 1, 1, 0};
static PollyModule module = {POLLY_DESCRIPTOR_VERSION, 1, &kernel, NULL, NULL};
static PollyRegion region = {&module, "tiny", "", 0, 0, 0, 1, POLLY_REGION_MANAGED, NULL};

static size_t bytes;
static long *source, *target;
static PollyGPUDevicePtr *memory;
static PollyStream *stream;
static PollySlice locked, on_device;

static void require(int holds, const char *what) {
  if (!holds) {
    fprintf(stderr, "error: %s failed: %s\n", what, polly_lastError());
    exit(1);
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* `run` answers its own time. The first call warms up. */
static double median(double (*run)(void)) {
  double seconds[REPEATS];
  run();
  for (int i = 0; i < REPEATS; i++)
    seconds[i] = run();
  qsort(seconds, REPEATS, sizeof *seconds, compare);
  return seconds[REPEATS / 2];
}

static long *newPages(size_t size) {
  long *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED, "mmap");
  return pages;
}

static double copyIn(void) {
  double start = now();
  polly_copyFromHostToDevice(source, memory, (long)bytes);
  polly_synchronizeDevice();
  return now() - start;
}

static double copyOutTo(long *host) {
  double start = now();
  polly_copyFromDeviceToHost(memory, host, (long)bytes);
  double seconds = now() - start;
  require(memcmp(host, source, bytes) == 0, "copying out");
  return seconds;
}

static double copyOut(void) { return copyOutTo(memset(target, 0, bytes)); }

static double copyOutToNewPages(void) {
  long *pages = newPages(bytes);
  double seconds = copyOutTo(pages);
  munmap(pages, bytes);
  return seconds;
}

/* All but one cell in a thousand have changed, as in a stencil's grid. */
static double copyChanges(void) {
  memset(target, 0, bytes);
  for (size_t i = 0; i < bytes / 8; i += 1000)
    target[i] = source[i];
  polly_copyFromHostToDevice(target, memory, (long)bytes);
  polly_watchRange(memory, 0, (long)bytes);
  copyIn();
  double start = now();
  polly_copyChangesToHost(memory, target, 8);
  double seconds = now() - start;
  require(memcmp(target, source, bytes) == 0, "copying changes");
  return seconds;
}

static double copyOnStream(int inward) {
  PollySlice host, device;
  require(!polly_slice(&host, &locked, 0, bytes / 8, 0) &&
              !polly_slice(&device, &on_device, 0, bytes / 8, 0),
          "slicing");
  double start = now();
  require(!polly_queueCopy(stream, inward ? &device : &host, inward ? &host : &device) &&
              !polly_synchronizeStream(stream),
          "the copy");
  return now() - start;
}

static double copyLockedIn(void) { return copyOnStream(1); }

static double copyLockedOut(void) { return copyOnStream(0); }

static double allocateAndFree(void) {
  enum { CALLS = 20000 };
  double start = now();
  for (int i = 0; i < CALLS; i++)
    polly_freeDeviceMemory(polly_allocateMemoryForDevice(256L << i % 8));
  return (now() - start) / CALLS;
}

static double tinyRegion(void) {
  enum { CALLS = 2000 };
  long *cell = polly_mallocManaged(sizeof *cell);
  *cell = 0;
  double start = now();
  for (int i = 0; i < CALLS; i++) {
    PollyArray array = {cell, sizeof *cell, POLLY_ARRAY_READ | POLLY_ARRAY_WRITE};
    require(polly_beginRegion(&region, &array, 1), "beginning the region");
    PollyGPUContext *context = polly_initContext();
    PollyGPUFunction *function = polly_getKernel(ptx, kernel.name);
    polly_launchKernel(function, 1, 1, 1, 1, 1, (void *[]){&cell});
    polly_freeKernel(function);
    polly_synchronizeDevice();
    polly_freeContext(context);
    require(polly_endRegion(&region) == POLLY_REGION_DONE, "the region");
  }
  double seconds = (now() - start) / CALLS;
  require(*cell == CALLS, "the kernel");
  polly_freeManaged(cell);
  return seconds;
}

static void printSpeeds(const char *title, double (*run)(void), size_t largest) {
  printf("| %-34s |", title);
  for (size_t divisor = 1; divisor <= 128; divisor *= divisor == 1 ? 8 : 4) {
    bytes = largest / divisor;
    printf(" %8.1f |", (double)bytes / median(run) / 1e9);
  }
  putchar('\n');
  fflush(stdout);
}

/* The copies out have to bring back what went in. */
static void printLockedSpeeds(const char *in, const char *out, size_t largest) {
  memcpy(locked.start, source, largest);
  printSpeeds(in, copyLockedIn, largest);
  memset(locked.start, 0, largest);
  printSpeeds(out, copyLockedOut, largest);
  require(memcmp(locked.start, source, largest) == 0, "copying on a stream");
  polly_releaseBuffer(locked.buffer);
}

static void printStreamSpeeds(size_t largest) {
  uint32_t element = POLLY_ELEMENT('i', 8);
  int device = POLLY_SELECTED_DEVICE;
  size_t count = largest / 8;
  require(!polly_createStream(&stream, device) &&
              !polly_allocateBuffer(&on_device, device, POLLY_MEMORY_DEVICE, element, count, 0) &&
              !polly_registerBuffer(&locked, target, element, count, 0, NULL, NULL),
          "registering");
  printLockedSpeeds("Registered, in", "Registered, out", largest);
  require(!polly_allocateBuffer(&locked, device, POLLY_MEMORY_PINNED, element, count, 0), "pinning");
  printLockedSpeeds("Allocated pinned, in", "Allocated pinned, out", largest);
  polly_releaseBuffer(on_device.buffer);
  polly_closeStream(stream);
}

int main(int count, char **words) {
  size_t largest = count > 1 ? (size_t)atol(words[1]) << 20 : 0;
  require(largest > 0, "reading the size");
  source = newPages(largest);
  target = newPages(largest);
  for (size_t i = 0; i < largest / 8; i++)
    source[i] = (long)i + 1;
  memory = polly_allocateMemoryForDevice((long)largest);

  double mebibytes = (double)(largest >> 20);
  printf("| %-34s | %4g MiB | %4g MiB | %4g MiB | %4g MiB |\n|---|--:|--:|--:|--:|\n", "Copy, GB/s",
         mebibytes, mebibytes / 8, mebibytes / 32, mebibytes / 128);
  printSpeeds("Pageable, in", copyIn, largest);
  printSpeeds("Pageable, out", copyOut, largest);
  printSpeeds("Pageable, out to untouched pages", copyOutToNewPages, largest);
  printSpeeds("Pageable, changed cells out", copyChanges, largest);
  printStreamSpeeds(largest);
  polly_freeDeviceMemory(memory);

  printf("\n| %-34s | %8s |\n|---|--:|\n", "Call", "us");
  printf("| %-34s | %8.2f |\n", "Allocate and free device memory", median(allocateAndFree) * 1e6);
  printf("| %-34s | %8.2f |\n", "Tiny region, managed mode, pinned", median(tinyRegion) * 1e6);
}
