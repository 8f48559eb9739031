#include "harness.h"

#include <dlfcn.h>

const char scale_ptx[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry kernel(.param .u64 in, .param .u64 out, .param .u64 n, .param .u64 step) {\n"
    "  .reg .pred %p; .reg .b32 %r<3>; .reg .b64 %i, %a, %v;\n"
    "  mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %r2, %tid.x;\n"
    "  mad.lo.u32 %r0, %r0, %r1, %r2; cvt.u64.u32 %i, %r0;\n"
    "  ld.param.u64 %v, [step]; mul.lo.s64 %i, %i, %v;\n"
    "  ld.param.u64 %v, [n]; setp.ge.s64 %p, %i, %v; @%p ret;\n"
    "  ld.param.u64 %a, [in]; mad.lo.s64 %a, %i, 8, %a; ld.u64 %v, [%a];\n"
    "  mul.lo.s64 %v, %v, 10;\n"
    "  ld.param.u64 %a, [out]; mad.lo.s64 %a, %i, 8, %a; st.u64 [%a], %v;\n"
    "  ret;\n}\n";

long globalIndex(const PollyThread *thread) {
  return (long)thread->block_index[0] * thread->block_size[0] + thread->thread_index[0];
}

void scaleTwin(void **params, PollyThread *thread) {
  long i = globalIndex(thread) * PARAM(long, 3);
  if (i < PARAM(long, 2))
    PARAM(long *, 1)[i] = 10 * PARAM(long *, 0)[i];
}

void describe(Program *program, const char *ptx, PollyTwin *twin, uint32_t kernel_flags,
              uint32_t region_flags) {
  static const uint32_t param_bytes[] = {8, 8, 8, 8};
  program->variant = (PollyKernelVariant){ptx, twin, 50, 0};
  program->kernel = (PollyKernel){"kernel", &program->variant, param_bytes, 1, 4, kernel_flags};
  program->module = (PollyModule){POLLY_DESCRIPTOR_VERSION, 1, &program->kernel, NULL, NULL};
  program->region = (PollyRegion){&program->module, "f", "f.c", 3, 5, 0, 1, region_flags, NULL};
}

void launch(Program *program, unsigned blocks, unsigned threads, void *in, void *out, long n,
            long step) {
  PollyGPUFunction *kernel = polly_getKernel(program->kernel.variants[0].ptx, "kernel");
  polly_launchKernel(kernel, blocks, 1, threads, 1, 1, (void *[]){&in, &out, &n, &step});
  polly_freeKernel(kernel);
}

int runCopying(Program *program, unsigned blocks, unsigned threads, long *in, long *out, long n,
               long step) {
  PollyArray arrays[] = {{in, 8 * n, POLLY_ARRAY_READ}, {out, 8 * n, POLLY_ARRAY_WRITE}};
  if (!polly_beginRegion(&program->region, arrays, 2))
    return NOT_BEGUN;
  PollyGPUContext *context = polly_initContext();
  PollyGPUDevicePtr *source = polly_allocateMemoryForDevice(8 * n);
  PollyGPUDevicePtr *target = polly_allocateMemoryForDevice(8 * n);
  polly_copyFromHostToDevice(in, source, 8 * n);
  launch(program, blocks, threads, polly_getDevicePtr(source), polly_getDevicePtr(target), n, step);
  polly_copyFromDeviceToHost(target, out, 8 * n);
  polly_freeDeviceMemory(source);
  polly_freeDeviceMemory(target);
  polly_freeContext(context);
  return polly_endRegion(&program->region);
}

long *fill(long *array, long n) {
  for (long i = 0; i < n; i++)
    array[i] = i + 1;
  return array;
}

long *sequence(long n) { return fill(malloc(8 * n + 1), n); }

bool isScaled(const long *out, long n) {
  for (long i = 0; i < n; i++)
    if (out[i] != 10 * (i + 1))
      return false;
  return true;
}

/* After the runtime's own destructor, says how often each call in POLLY_TEST_COUNT was made. */
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wunknown-warning-option"
#pragma GCC diagnostic ignored "-Wprio-ctor-dtor"
__attribute__((destructor(100))) static void printCounts(void) {
  char *names = getenv("POLLY_TEST_COUNT");
  for (char *name = names ? strtok(names, " ") : NULL; name; name = strtok(NULL, " "))
    fprintf(stderr, "counted %s %ld\n", name, COUNT(name));
}

/* What the emulator allocates stays when a call that would free it is made to fail. Its counters
 * show the leaks that matter. */
const char *__lsan_default_suppressions(void) { return "leak:gpuemu_cu\nleak:gpuemu_bindTwin\n"; }
const char *__lsan_default_options(void) { return "print_suppressions=0"; }

int main(int count, char **words) {
  CHECK(count > 1);
  char name[100];
  snprintf(name, sizeof name, "scenario_%s", words[1]);
  void (*scenario)(char **) = (void (*)(char **))dlsym(RTLD_DEFAULT, name);
  CHECK(scenario);
  scenario(words + 2);
}
