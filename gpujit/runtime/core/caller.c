/* This reads the processor's registers itself, because <fenv.h> needs libm and is far slower. */
#include "core/caller.h"

#include <errno.h>
#include <pthread.h>

/* The words of a PollyEnvironment. */
enum { ERROR_NUMBER, CANCELLATION, CONTROL, STATUS };

#if defined __x86_64__

/* CONTROL is the SSE unit's register, which has its flags too. STATUS has the x87 unit's flags. */
enum { MASKS = 0x1f80, FLUSH_TO_ZERO = 0x8040, X87_FLAGS = 0xff };

static uint64_t readControl(void) {
  uint32_t control;
  __asm__ volatile("stmxcsr %0" : "=m"(control) : : "memory");
  return control;
}

static void writeControl(uint64_t value) {
  uint32_t control = (uint32_t)value;
  __asm__ volatile("ldmxcsr %0" : : "m"(control) : "memory");
}

static uint64_t readStatus(void) {
  uint16_t status;
  __asm__ volatile("fnstsw %0" : "=a"(status) : : "memory");
  return status & X87_FLAGS;
}

static void writeStatus(uint64_t flags) {
  uint32_t environment[7];
  __asm__ volatile("fnstenv %0" : "=m"(environment));
  environment[1] = (environment[1] & ~(uint32_t)X87_FLAGS) | (uint32_t)flags;
  __asm__ volatile("fldenv %0" : : "m"(environment) : "memory");
}

static uint64_t withoutTraps(uint64_t control) { return control | MASKS; }

#elif defined __aarch64__

enum { TRAPS = 0x9f00, FLUSH_TO_ZERO = 1 << 24 };

static uint64_t readControl(void) {
  uint64_t control;
  __asm__ volatile("mrs %0, fpcr" : "=r"(control) : : "memory");
  return control;
}

static void writeControl(uint64_t value) { __asm__ volatile("msr fpcr, %0" : : "r"(value) : "memory"); }

static uint64_t readStatus(void) {
  uint64_t status;
  __asm__ volatile("mrs %0, fpsr" : "=r"(status) : : "memory");
  return status;
}

static void writeStatus(uint64_t flags) { __asm__ volatile("msr fpsr, %0" : : "r"(flags) : "memory"); }

static uint64_t withoutTraps(uint64_t control) { return control & ~(uint64_t)TRAPS; }

#else

enum { FLUSH_TO_ZERO = 0 };

static uint64_t readControl(void) { return 0; }
static void writeControl(uint64_t value) { (void)value; }
static uint64_t readStatus(void) { return 0; }
static void writeStatus(uint64_t flags) { (void)flags; }
static uint64_t withoutTraps(uint64_t control) { return control; }

#endif

PollyEnvironment gpurt_saveCaller(void) {
  int error_number = errno, cancellation;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
  uint64_t control = readControl();
  if (control != withoutTraps(control))
    writeControl(withoutTraps(control));
  return (PollyEnvironment){{[ERROR_NUMBER] = (uint64_t)error_number,
                             [CANCELLATION] = (uint64_t)cancellation,
                             [CONTROL] = control,
                             [STATUS] = readStatus()}};
}

void gpurt_restoreCaller(const PollyEnvironment *caller) {
  if (readStatus() != caller->words[STATUS])
    writeStatus(caller->words[STATUS]);
  if (readControl() != caller->words[CONTROL])
    writeControl(caller->words[CONTROL]);
  pthread_setcancelstate((int)caller->words[CANCELLATION], NULL);
  errno = (int)caller->words[ERROR_NUMBER];
}

void polly_holdEnvironment(PollyEnvironment *saved) { *saved = gpurt_saveCaller(); }

void polly_restoreEnvironment(const PollyEnvironment *saved) { gpurt_restoreCaller(saved); }

bool gpurt_roundsToNearest(void) {
  volatile double one = 1, tiny = 0x1p-60;
  return one + tiny == one - tiny;
}

const char *gpurt_unusualArithmetic(const PollyEnvironment *caller, bool needs_same_bits) {
  uint64_t control = caller->words[CONTROL];
  if (!gpurt_roundsToNearest())
    return "the thread does not round to nearest";
  if (control != withoutTraps(control))
    return "the thread traps floating-point exceptions, which kernels do not raise";
  if (needs_same_bits && control & FLUSH_TO_ZERO)
    return "the thread flushes subnormal numbers to zero, and kernels keep them";
  return NULL;
}
