/* The runtime in a long-lived process: threads, fork, unloading, switching devices, caching. */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

static Program program;

static int runScale(Program *which) {
  long in[64], out[64];
  int outcome = runCopying(which, 2, 32, fill(in, 64), out, 64, 1);
  CHECK(outcome != POLLY_REGION_DONE || isScaled(out, 64));
  return outcome;
}

static void *work(void *unused) {
  for (int i = 0; i < 25; i++)
    CHECK(runScale(&program) != NOT_BEGUN);
  return unused;
}

SCENARIO(threads) {
  describe(&program, scale_ptx, scaleTwin, POLLY_KERNEL_SYNCHRONIZES, 0);
  pthread_t threads[8];
  for (int i = 0; i < 8; i++)
    pthread_create(&threads[i], NULL, work, NULL);
  for (int i = 0; i < 8; i++)
    pthread_join(threads[i], NULL);
}

SCENARIO(fork) {
  describe(&program, scale_ptx, scaleTwin, 0, 0);
  program.module.owner = &program;
  CHECK(runScale(&program) == POLLY_REGION_DONE);
  if (fork() == 0) {
    CHECK(runScale(&program) == NOT_BEGUN);
    polly_freeManaged(fill(polly_mallocManaged(80), 10));
    exit(0);
  }
  int status;
  CHECK(wait(&status) > 0 && status == 0);
  CHECK(runScale(&program) == POLLY_REGION_DONE);
}

/* The runtime has not been called before the fork. */
SCENARIO(fork_after_another_library) {
  void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
  CHECK(cuda && ((int (*)(unsigned))dlsym(cuda, "cuInit"))(0) == 0);
  describe(&program, scale_ptx, scaleTwin, 0, 0);
  if (fork() == 0) {
    CHECK(runScale(&program) == NOT_BEGUN && runScale(&program) == NOT_BEGUN);
    exit(0);
  }
  int status;
  CHECK(wait(&status) > 0 && status == 0);
  _Exit(0);
}

SCENARIO(plugins) {
  for (; *arguments; arguments++) {
    void *library = dlopen(*arguments, RTLD_NOW);
    CHECK(library);
    printf("%ld\n", ((long (*)(void))dlsym(library, "answer"))());
    CHECK(COUNT("live_modules") == 1);
    dlclose(library);
    CHECK(COUNT("live_modules") == 0);
  }
}

SCENARIO(main_of) {
  void *library = dlopen(*arguments, RTLD_NOW);
  CHECK(library && ((int (*)(void))dlsym(library, "main"))() == 0);
}

long residentKibibytes(void) {
  long pages, of_files;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(fscanf(file, "%*d %ld %ld", &pages, &of_files) == 2);
  fclose(file);
  return (pages - of_files) * (sysconf(_SC_PAGESIZE) / 1024);
}

/* Prints how much the process grew after the first hundred. */
SCENARIO(cycles) {
  long warm = 0;
  for (int i = 0; i < 1000; i++) {
    void *library = dlopen(*arguments, RTLD_NOW);
    CHECK(library && ((long (*)(void))dlsym(library, "answer"))() == 10);
    dlclose(library);
    CHECK(COUNT("live_modules") == 0);
    if (i == 100)
      warm = residentKibibytes();
  }
  PollyPoolStatus status;
  CHECK(!polly_poolStatus(POLLY_SELECTED_DEVICE, POLLY_MEMORY_MANAGED, &status));
  printf("%ld %zu\n", residentKibibytes() - warm, status.blocks);
}

/* The descriptors are unmapped afterwards, so an exit handler that touched them would crash. */
SCENARIO(unload_owner) {
  for (int i = 0; i < 3; i++) {
    Program *jitted =
        mmap(NULL, sizeof *jitted, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    describe(jitted, scale_ptx, scaleTwin, 0, 0);
    jitted->module.owner = jitted;
    CHECK(runScale(jitted) == POLLY_REGION_DONE);
    polly_privateUnloadOwner(jitted);
    CHECK(COUNT("live_modules") == 0);
    mprotect(jitted, sizeof *jitted, PROT_NONE);
  }
}

SCENARIO(switch_devices) {
  describe(&program, scale_ptx, scaleTwin, 0, 0);
  const char *first = polly_privateDeviceName();
  void *shared = polly_mallocManaged(64);
  CHECK(runScale(&program) == POLLY_REGION_DONE);
  CHECK(polly_privateSelectDevice("cpu") == 0 && !strcmp(polly_privateDeviceName(), "cpu"));
  void *ordinary = polly_mallocManaged(64);
  CHECK(runScale(&program) == NOT_BEGUN);
  polly_freeManaged(shared);
  CHECK(polly_privateSelectDevice("emulator") == 0 && runScale(&program) == POLLY_REGION_DONE);
  polly_freeManaged(ordinary);
  polly_trimPools();
  CHECK(COUNT("live_host_allocations") == 0);
  CHECK(polly_privateSelectDevice("tpu") != 0 && strstr(polly_privateTakeError(), "'tpu'"));
  CHECK(!polly_privateTakeError() && !strcmp(polly_privateDeviceName(), "emulator"));
  CHECK(polly_privateSelectDevice(first) == 0 && runScale(&program) == POLLY_REGION_DONE);
}

SCENARIO(kept_errors) {
  describe(&program, scale_ptx, scaleTwin, 0, 0);
  polly_privateKeepErrors(1);
  CHECK(runScale(&program) == NOT_BEGUN && strstr(polly_privateTakeError(), "unknown device"));
  CHECK(polly_privateSelectDevice("emulator") == 0);
  CHECK(polly_privateEmulatorFail("cuMemcpyDtoH:1") == 0 && polly_privateEmulatorFail("cuNo"));
  CHECK(runScale(&program) == POLLY_REGION_FAILED);
  polly_reportFailure();
  CHECK(strstr(polly_privateTakeError(), "cuMemcpyDtoH"));
  CHECK(runScale(&program) == POLLY_REGION_DONE && !polly_privateTakeError());
}

SCENARIO(stats_in_memory) {
  describe(&program, scale_ptx, scaleTwin, 0, 0);
  CHECK(runScale(&program) == POLLY_REGION_DONE && COUNT("cuEventRecord") == 0);
  polly_privateResetStats();
  polly_privateCollectTimes(1);
  CHECK(runScale(&program) == POLLY_REGION_DONE && COUNT("cuEventRecord") == 2);
  char text[4096], start[8];
  size_t length = polly_privateStats(NULL, 0);
  CHECK(polly_privateStats(start, sizeof start) == length && strlen(start) == sizeof start - 1);
  CHECK(polly_privateStats(text, sizeof text) == length && strlen(text) == length);
  puts(text);
}

SCENARIO(region_loads) {
  describe(&program, scale_ptx, scaleTwin, 0, 0);
  for (int i = 0; i < 3; i++)
    CHECK(runScale(&program) == POLLY_REGION_DONE);
  printf("%ld %ld\n", COUNT("cuModuleLoadDataEx"), COUNT("live_modules"));
}

/* Polly's own sequence of calls: no region and no descriptors. Each text passes through the same
 * buffer, as when libraries take turns at one address. */
SCENARIO(polly_calls) {
  static char ptx[2048];
  for (; *arguments; arguments++) {
    snprintf(ptx, sizeof ptx, "%s// %s\n", scale_ptx, *arguments);
    describe(&program, ptx, NULL, 0, 0);
    long host[64];
    PollyGPUContext *context = polly_initContextCUDA();
    PollyGPUDevicePtr *memory = polly_allocateMemoryForDevice(sizeof host);
    polly_copyFromHostToDevice(fill(host, 64), memory, sizeof host);
    launch(&program, 2, 32, polly_getDevicePtr(memory), polly_getDevicePtr(memory), 64, 1);
    polly_synchronizeDevice();
    polly_copyFromDeviceToHost(memory, host, sizeof host);
    polly_freeDeviceMemory(memory);
    polly_freeContext(context);
    CHECK(isScaled(host, 64));
  }
  printf("%ld %ld\n", COUNT("cuModuleLoadDataEx"), COUNT("live_modules"));
}

/* Each argument is a saving in milliseconds, or "run" or "driver". Prints the answers. */
SCENARIO(pays_off) {
  describe(&program, scale_ptx, scaleTwin, 0, 0);
  for (; *arguments; arguments++)
    if (strcmp(*arguments, "run") == 0)
      CHECK(runScale(&program) == POLLY_REGION_DONE);
    else if (strcmp(*arguments, "driver") == 0)
      CHECK(dlopen("libcuda.so.1", RTLD_NOW));
    else
      printf("%d", polly_paysOff(&program.region, atol(*arguments) * 1000000));
  printf(" %ld\n", COUNT("cuInit"));
}

SCENARIO(copy_out_of_range) {
  char host[9];
  polly_copyFromHostToDevice(host, polly_allocateMemoryForDevice(8), sizeof host);
}

/* The region must use a context that the program made current, and leave none where none was. */
SCENARIO(contexts) {
  void *cuda = dlopen("libcuda.so.1", RTLD_NOW), *context = NULL, *current = &cuda;
  CHECK(cuda);
  int (*getCurrent)(void **) = (int (*)(void **))dlsym(cuda, "cuCtxGetCurrent");
  describe(&program, scale_ptx, scaleTwin, 0, 0);
  CHECK(runScale(&program) == POLLY_REGION_DONE && getCurrent(&current) == 0 && !current);
  CHECK(((int (*)(void **, int))dlsym(cuda, "cuDevicePrimaryCtxRetain"))(&context, 0) == 0);
  CHECK(((int (*)(void *))dlsym(cuda, "cuCtxPushCurrent_v2"))(context) == 0);
  long pushes = COUNT("cuCtxPushCurrent");
  CHECK(runScale(&program) == POLLY_REGION_DONE && getCurrent(&current) == 0);
  CHECK(current == context && COUNT("cuCtxPushCurrent") == pushes);
}
