/* Whether a region saves enough to pay for starting the GPU. */
#include <link.h>
#include <stdatomic.h>
#include <string.h>

#include "kernel.h"
#include "process.h"
#include "stats.h"

#define CONTEXT_NANOSECONDS INT64_C(450000000)
#define KERNELS_NANOSECONDS INT64_C(100000000)

/* A program that ends just after starting the GPU has then lost a tenth of its time at most. */
enum { PATIENCE = 10 };

static _Atomic int64_t forgone_by_process;

static int isDriver(struct dl_phdr_info *info, size_t size, void *unused) {
  (void)size, (void)unused;
  return strstr(info->dlpi_name, "/libcuda.so") != NULL;
}

static bool isWorthIt(PollyRegion *region, int64_t saving) {
  if (gpurt_startsForFree())
    return true;
  /* Whoever else loaded the driver has most likely made a context too. */
  int64_t context = gpurt_hasCudaContext() || dl_iterate_phdr(isDriver, NULL) ? 0 : CONTEXT_NANOSECONDS;
  int64_t kernels = gpurt_kernelsAreLoaded(region) ? 0 : KERNELS_NANOSECONDS;
  _Atomic int64_t *forgone = context + kernels ? gpurt_forgoneSavings(region) : NULL;
  if (!forgone)
    return true;
  if (saving >= context + kernels ||
      (forgone_by_process >= PATIENCE * context && *forgone >= PATIENCE * kernels)) {
    *forgone = 0; /* the kernels may have to be loaded again */
    return true;
  }
  forgone_by_process += saving;
  *forgone += saving;
  return false;
}

int polly_paysOff(PollyRegion *region, int64_t saving_ns) {
  gpurt_trace(__func__);
  if (isWorthIt(region, saving_ns > 0 ? saving_ns : 0))
    return 1;
  gpurt_countSkip(region, SKIP_START_UP);
  return 0;
}
