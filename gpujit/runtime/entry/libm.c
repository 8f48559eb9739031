/* Finds out whether the host's math functions are the ones whose bits kernels reproduce.
 *
 * Each digest is that of passes/codegen/libm's results on a fixed sample. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#include "core/allocator.h"
#include "core/caller.h"

enum { SAMPLE_SIZE = 4096 };

typedef struct {
  bool is_single, is_binary;
  double low, high;  /* the range of the arguments */
  double witness[2]; /* arguments that tell apart two builds which nearly always agree */
  uint64_t digest;
} Sample;

static const Sample samples[] = {
    [POLLY_LIBM_EXP] = {false, false, -30, 30, {1}, 0x401b0bdd2a95d753},
    [POLLY_LIBM_LOG] = {false, false, 0.5, 2, {1}, 0x94f658935e3516ea},
    [POLLY_LIBM_POW] = {false, true, 0.1, 20, {1, 1}, 0xee1348a18612827b},
    [POLLY_LIBM_EXPF] = {true, false, -30, 30, {0x1.04845ep+5}, 0x5899618c95f6fef0},
    [POLLY_LIBM_LOGF] = {true, false, 0.5, 2, {1}, 0x93cc4ad5711fe410},
    [POLLY_LIBM_POWF] = {true, true, 0.1, 20, {1, 1}, 0x592a723f0edca419},
    [POLLY_LIBM_SINF] = {true, false, -200, 200, {0x1.ab6152p+5}, 0xecd916b69d9b9135},
    [POLLY_LIBM_COSF] = {true, false, -200, 200, {0x1.1475b6p+4}, 0xb4453b11333d931c},
    [POLLY_LIBM_HYPOTF] = {true, true, -30, 30,
                           {0x1.0000e4p+0, 0x1.6a0a88p-12}, 0x4350f274078d187a},
};

enum { FUNCTION_COUNT = sizeof samples / sizeof *samples };

static double evaluate(const Sample *sample, void (*function)(void), double x, double y) {
  if (sample->is_single)
    return sample->is_binary ? ((float (*)(float, float))function)((float)x, (float)y)
                             : ((float (*)(float))function)((float)x);
  return sample->is_binary ? ((double (*)(double, double))function)(x, y)
                           : ((double (*)(double))function)(x);
}

static uint64_t mixed(uint64_t state, uint64_t bits) {
  state = (state ^ bits) * 0x9e3779b97f4a7c15;
  return state ^ state >> 29;
}

/* The store keeps a compiler from fusing the product with the sum. */
static double argument(const Sample *sample, uint64_t bits) {
  volatile double part = (double)(bits >> 11) * 0x1p-53 * (sample->high - sample->low);
  return sample->low + part;
}

static uint64_t digestOf(const Sample *sample, void (*function)(void)) {
  uint64_t digest = 1, state = 1, bits;
  double x = sample->witness[0], y = sample->witness[1];
  for (uint64_t i = 0; i < SAMPLE_SIZE; i++) {
    double result = evaluate(sample, function, x, y);
    memcpy(&bits, &result, sizeof bits);
    digest = mixed(digest, bits);
    x = argument(sample, state = mixed(state, i));
    y = argument(sample, state = mixed(state, i));
  }
  return digest;
}

/* A static executable does not say where its functions came from. Numba calls the math library
 * through wrappers in its _helperlib. */
static bool isInMathLibrary(void (*function)(void)) {
  static const char *const names[] = {"/libm.", "/libm-", "/ld-musl", "/libimf", "/libamdlibm",
                                      "/libalm", "/_helperlib."};
  static _Atomic(void (*)(void)) accepted[64];
  _Atomic(void (*)(void)) *entry = &accepted[mixed(0, (uintptr_t)function) % 64];
  if (*entry == function)
    return true;
  PRESERVE_CALLER();
  Dl_info info;
  bool is_library = !dladdr((void *)function, &info) || gpurt_isStub((void *)function);
  for (size_t i = 0; !is_library && i < sizeof names / sizeof *names; i++)
    is_library = strstr(info.dli_fname, names[i]) != NULL;
  if (is_library)
    *entry = function;
  return is_library;
}

int polly_matchesLibm(uint32_t which, void (*function)(void)) {
  if (which == POLLY_LIBM_OTHER)
    return isInMathLibrary(function);
  static _Atomic(void (*)(void)) accepted[FUNCTION_COUNT], refused[FUNCTION_COUNT];
  if (which >= FUNCTION_COUNT || function == refused[which])
    return 0;
  if (function == accepted[which])
    return 1;
  PRESERVE_CALLER();
  /* The sample would mislead, and polly_beginRegion is about to decline for a better reason. */
  if (!gpurt_roundsToNearest())
    return 1;
  bool matches = digestOf(&samples[which], function) == samples[which].digest;
  (matches ? accepted : refused)[which] = function;
  return matches;
}
