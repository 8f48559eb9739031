/* Switching between stacks on one host thread. GPUEMU_PORTABLE_FIBERS selects ucontext on x86-64
 * too, which is far slower because it sets the signal mask at each switch. */
#ifndef GPUEMU_FIBER_H
#define GPUEMU_FIBER_H

#include <stddef.h>

#if defined(__x86_64__) && !defined(GPUEMU_PORTABLE_FIBERS)
#define GPUEMU_ASSEMBLY_FIBERS
typedef struct {
  void *stack_pointer;
} Fiber;
#else
#include <ucontext.h>
typedef struct {
  ucontext_t context;
} Fiber;
#endif

/* A fiber's body. It ends by answering the fiber to run next, which leaves no frame open: the
 * sanitizers' own records of the stack then stay right without being told of fibers. */
typedef Fiber *FiberBody(void);

/* All fibers that exist at one time have the same body. */
void gpuemu_prepareFiber(Fiber *fiber, char *stack, size_t stack_bytes, FiberBody *body);
void gpuemu_switchFiber(Fiber *from, Fiber *to);

/* To be called for the stack of a fiber that will never end. */
void gpuemu_abandonStack(char *stack, size_t stack_bytes);

#endif
