/* Finds kernels that touch ordinary host memory, which a twin can do and a GPU cannot.
 *
 * An argument that looks like a host address proves nothing: it may be data, or point to an array
 * that this launch leaves alone. So the launch is tried first in a copy of the process, with that
 * argument moved into inaccessible memory. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arena.h"
#include "grid.h"

/* Smaller values are far more likely to be sizes than addresses. */
#define LOWEST_SUSPECT ((uintptr_t)1 << 32)
#define DECOY_BYTES ((size_t)8 << 30)

enum { PROBES_PER_KERNEL = 8, PROBE_SECONDS = 60, TOUCHED = 42 };

static bool looksLikeHostAddress(uintptr_t value) {
  unsigned char resident;
  return value >= LOWEST_SUSPECT && !gpuemu_inArena(value) && !gpuemu_allocationAt(value) &&
         mincore((void *)(value - value % gpuemu_pageBytes()), 1, &resident) == 0;
}

static bool touchesDecoy(const Launch *launch, uint32_t index) {
  char *decoy =
      mmap(NULL, DECOY_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (decoy == MAP_FAILED)
    return false;
  char *middle = decoy + DECOY_BYTES / 2, report[DETAIL_BYTES];
  memcpy(launch->params[index], &middle, sizeof middle);
  signal(SIGALRM, SIG_DFL);
  alarm(PROBE_SECONDS);
  const Trap *trap = gpuemu_runGrid(launch, report, sizeof report);
  return trap && trap->code == CUDA_ERROR_ILLEGAL_ADDRESS &&
         trap->address - (uintptr_t)decoy < DECOY_BYTES;
}

/* A bare clone runs no fork handlers and sends no SIGCHLD, so the program never learns of it. */
static bool probe(const Launch *launch, uint32_t index) {
  long child = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
  if (child == 0)
    syscall(SYS_exit_group, touchesDecoy(launch, index) ? TOUCHED : 0);
  int status = 0;
  while (child > 0 && waitpid((pid_t)child, &status, __WALL) < 0 && errno == EINTR)
    continue;
  return WIFEXITED(status) && WEXITSTATUS(status) == TOUCHED;
}

int gpuemu_findHostAccess(const Launch *launch) {
  CUfunction function = launch->function;
  if (gpuemu_options.pageable || function->probe_count >= PROBES_PER_KERNEL)
    return -1;
  bool probed = false;
  for (uint32_t i = 0; i < function->param_count; i++) {
    uintptr_t value = 0;
    if (function->param_bytes[i] == sizeof value)
      memcpy(&value, launch->params[i], sizeof value);
    if (!looksLikeHostAddress(value))
      continue;
    if (probe(launch, i))
      return (int)i;
    probed = true;
  }
  function->probe_count += probed;
  return -1;
}
