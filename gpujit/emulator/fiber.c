#include "fiber.h"

#ifdef GPUEMU_ASSEMBLY_FIBERS

/* A suspended fiber's stack holds the six callee-saved registers, then where to resume. Resuming
 * by a jump keeps the processor from predicting it with another fiber's return addresses. */
__asm__(".pushsection .text\n"
        ".p2align 4\n"
        ".globl gpuemu_switchFiber, gpuemu_startFiber\n"
        ".hidden gpuemu_switchFiber, gpuemu_startFiber\n"
        ".type gpuemu_switchFiber, @function\n"
        "gpuemu_switchFiber:\n"
        "  pushq %rbp; pushq %rbx; pushq %r12; pushq %r13; pushq %r14; pushq %r15\n"
        "  movq %rsp, (%rdi)\n"
        ".Lgpuemu_resume:\n"
        "  movq (%rsi), %rsp\n"
        "  popq %r15; popq %r14; popq %r13; popq %r12; popq %rbx; popq %rbp\n"
        "  popq %rcx\n"
        "  jmpq *%rcx\n"
        ".size gpuemu_switchFiber, .-gpuemu_switchFiber\n"
        ".type gpuemu_startFiber, @function\n"
        "gpuemu_startFiber:\n"
        "  callq *%rbx\n"
        "  movq %rax, %rsi\n"
        "  jmp .Lgpuemu_resume\n"
        ".size gpuemu_startFiber, .-gpuemu_startFiber\n"
        ".popsection\n");

void gpuemu_startFiber(void);

typedef struct {
  void *r15, *r14, *r13, *r12;
  FiberBody *rbx;
  void *rbp;
  void (*resume)(void);
} Suspended;

void gpuemu_prepareFiber(Fiber *fiber, char *stack, size_t stack_bytes, FiberBody *body) {
  Suspended *frame = (Suspended *)(stack + stack_bytes) - 1;
  *frame = (Suspended){.rbx = body, .resume = gpuemu_startFiber};
  fiber->stack_pointer = frame;
}

#else

static FiberBody *fiber_body;

static void startFiber(void) { setcontext(&fiber_body()->context); }

void gpuemu_prepareFiber(Fiber *fiber, char *stack, size_t stack_bytes, FiberBody *body) {
  fiber_body = body;
  getcontext(&fiber->context);
  fiber->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = stack_bytes};
  fiber->context.uc_link = NULL;
  makecontext(&fiber->context, startFiber, 0);
}

void gpuemu_switchFiber(Fiber *from, Fiber *to) { swapcontext(&from->context, &to->context); }

#endif

/* Null unless the program has AddressSanitizer, whose marks would outlive the abandoned frames. */
__attribute__((weak, visibility("default"))) void
__asan_unpoison_memory_region(const volatile void *start, size_t bytes);

void gpuemu_abandonStack(char *stack, size_t stack_bytes) {
  if (__asan_unpoison_memory_region)
    __asan_unpoison_memory_region(stack, stack_bytes);
}
