/* Turns a kernel's signals into errors. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "grid.h"

static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
enum { SIGNAL_COUNT = sizeof signals / sizeof *signals };

static struct sigaction program_actions[SIGNAL_COUNT];
static stack_t program_stack;
static sigset_t program_mask;
static char signal_stack[128 << 10]; /* a fiber that overflows has no room for the handler */

static _Atomic pthread_t catching_thread;
static sigjmp_buf landing;
static volatile sig_atomic_t caught_signal;
static Trap trap;

static void passToProgram(int number, siginfo_t *info, void *context) {
  int index = 0;
  while (signals[index] != number)
    index++;
  const struct sigaction *action = &program_actions[index];
  if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN) {
    sigaction(number, action, NULL);
    raise(number);
  } else if (action->sa_flags & SA_SIGINFO) {
    action->sa_sigaction(number, info, context);
  } else {
    action->sa_handler(number);
  }
}

static void onSignal(int number, siginfo_t *info, void *context) {
  if (!pthread_equal(catching_thread, pthread_self())) {
    passToProgram(number, info, context);
    return;
  }
  caught_signal = number;
  trap.address = (uintptr_t)info->si_addr;
  siglongjmp(landing, 1);
}

void gpuemu_armTraps(void) {
  sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, &program_stack);
  struct sigaction action = {.sa_sigaction = onSignal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  sigset_t unblocked;
  sigemptyset(&unblocked);
  for (int i = 0; i < SIGNAL_COUNT; i++) {
    sigaction(signals[i], &action, &program_actions[i]);
    sigaddset(&unblocked, signals[i]);
  }
  pthread_sigmask(SIG_UNBLOCK, &unblocked, &program_mask);
}

void gpuemu_disarmTraps(void) {
  pthread_sigmask(SIG_SETMASK, &program_mask, NULL);
  for (int i = 0; i < SIGNAL_COUNT; i++)
    sigaction(signals[i], &program_actions[i], NULL);
  sigaltstack(&program_stack, NULL);
}

void gpuemu_throw(const char *text) {
  caught_signal = 0;
  snprintf(trap.text, sizeof trap.text, "%s", text);
  siglongjmp(landing, 1);
}

/* Leaving a handler by a jump leaves signals blocked. Saving the mask with the jump buffer would
 * cost a system call for every launch. */
static void restoreMask(void) {
  sigset_t mask = program_mask;
  for (int i = 0; i < SIGNAL_COUNT; i++)
    sigdelset(&mask, signals[i]);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static bool runsToEnd(void (*body)(void)) {
  if (sigsetjmp(landing, 0) != 0)
    return false;
  catching_thread = pthread_self();
  body();
  return true;
}

const Trap *gpuemu_catch(void (*body)(void)) {
#ifdef __x86_64__
  /* A GPU neither follows the host's rounding mode nor raises its floating-point flags. */
  enum { DEFAULT_MXCSR = 0x1F80 };
  unsigned host_mxcsr = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(DEFAULT_MXCSR);
#endif
  bool ended = runsToEnd(body);
  catching_thread = 0;
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(host_mxcsr);
#endif
  if (ended)
    return NULL;

  bool bad_access = caught_signal == SIGSEGV || caught_signal == SIGBUS;
  trap.code = bad_access ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_LAUNCH_FAILED;
  if (caught_signal) {
    restoreMask();
    snprintf(trap.text, sizeof trap.text, "%s",
             bad_access                ? "illegal access"
             : caught_signal == SIGFPE ? "integer division by zero, or overflow"
                                       : "trap or illegal instruction");
  }
  return &trap;
}
