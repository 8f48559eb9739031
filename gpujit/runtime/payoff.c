/* Whether a call of a region is faster on the GPU, and by enough to pay for getting there. */
#include "payoff.h"

#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

#include "costs.h"
#include "kernel.h"
#include "process.h"
#include "residence.h"
#include "stats.h"

enum { OFFLOAD = -1 }; /* or else a kind of skip */

static double larger(double a, double b) { return a > b ? a : b; }

/* Small enough that sums of very many do not overflow. */
static int64_t whole(double nanoseconds) {
  return nanoseconds < 1e13 ? (int64_t)larger(nanoseconds, 0) : (int64_t)1e13;
}

/* ---- Start-up ---- */

static _Atomic int64_t forgone_by_process;

static int isDriver(struct dl_phdr_info *info, size_t size, void *unused) {
  (void)size, (void)unused;
  return strstr(info->dlpi_name, "/libcuda.so") != NULL;
}

/* Whoever else loaded the driver has most likely made a context too. */
static bool hasContext(void) {
  static _Atomic unsigned long long loads_without_driver;
  if (gpurt_hasCudaContext())
    return true;
  unsigned long long loads = gpurt_linkerCounts().loads;
  if (loads != loads_without_driver && dl_iterate_phdr(isDriver, NULL))
    return true;
  loads_without_driver = loads;
  return false;
}

/* `backing` is what the regions that share this one's data have forgone or gained. */
static bool paysForStartUp(PollyRegion *region, double saving, double backing) {
  if (gpurt_startsForFree())
    return true;
  const Costs *costs = gpurt_costs();
  double context = hasContext() ? 0 : costs->context;
  double kernels = gpurt_kernelsAreLoaded(region) ? 0 : costs->kernels;
  Account *account = context + kernels > 0 ? gpurt_accountOf(region) : NULL;
  if (!account)
    return true;
  if (saving >= context + kernels ||
      ((double)forgone_by_process >= costs->patience * context &&
       larger((double)account->forgone, backing) >= costs->patience * kernels)) {
    account->forgone = 0; /* the kernels may have to be loaded again */
    return true;
  }
  forgone_by_process += whole(saving);
  account->forgone += whole(saving);
  return false;
}

int polly_paysOff(PollyRegion *region, int64_t saving_ns) {
  int saved_errno = errno;
  gpurt_trace(__func__);
  bool pays = paysForStartUp(region, larger((double)saving_ns, 0), 0);
  if (!pays)
    gpurt_countSkip(region, SKIP_START_UP);
  errno = saved_errno;
  return pays;
}

/* ---- One call ---- */

/* How much faster a running GPU would be, with the data in place. */
static double gainOf(const int64_t *counts, uint32_t kinds) {
  const Costs *costs = gpurt_costs();
  double work[POLLY_WORK_KINDS] = {0};
  for (uint32_t i = 0; i < kinds && i < POLLY_WORK_KINDS; i++)
    work[i] = larger((double)counts[i], 0);
  double issued = work[POLLY_WORK_OPERATIONS] * costs->cpu_operation +
                  work[POLLY_WORK_DIVISIONS] * costs->cpu_division +
                  work[POLLY_WORK_CALLS] * costs->cpu_call +
                  work[POLLY_WORK_STRIDED] * costs->cpu_strided;
  double on_cpu = larger(issued, work[POLLY_WORK_CHAINED] * costs->cpu_chained);
  double on_gpu = costs->region + work[POLLY_WORK_LAUNCHES] * costs->launch +
                  work[POLLY_WORK_OPERATIONS] * costs->gpu_operation +
                  work[POLLY_WORK_SERIAL] * costs->gpu_serial;
  gpurt_debug("   estimates: %.3f ms on the CPU, %.3f ms in kernels", on_cpu / 1e6, on_gpu / 1e6);
  return on_cpu - on_gpu;
}

static double copyTime(double bytes) {
  const Costs *costs = gpurt_costs();
  return bytes > 0 ? costs->copy + bytes * costs->byte : 0;
}

static int decide(PollyRegion *region, double gain, double saving, double backing) {
  if (saving <= 0)
    return gain > 0 ? SKIP_COPIES : POLLY_SKIP_UNPROFITABLE;
  return paysForStartUp(region, saving, backing) ? OFFLOAD : SKIP_START_UP;
}

/* ---- A run of regions that can keep their data on the device ---- */

void gpurt_closeLedger(Ledger *ledger) {
  Account *account = ledger->opener ? gpurt_accountOf(ledger->opener) : NULL;
  if (account)
    account->forecast = whole(ledger->gains);
  *ledger = (Ledger){0};
}

static void charge(Ledger *ledger, double nanoseconds) {
  ledger->gains = larger(ledger->gains - nanoseconds, 0);
  ledger->funds = larger(ledger->funds - nanoseconds / gpurt_costs()->patience, 0);
}

/* Had these bytes been on the device, they would have gone back and forth. */
void gpurt_chargeHostAccess(Ledger *ledger, double bytes) {
  charge(ledger, 2 * bytes * gpurt_costs()->byte);
}

/* Copies that no single call pays for are paid from what the stretch has gained so far, and from a
 * fraction of what it has forgone. */
static int decideLarge(PollyRegion *region, PollyResidence *residence, double gain, double moving,
                       double leaving) {
  Ledger *ledger = &residence->ledger;
  double patience = gpurt_costs()->patience;
  if (!ledger->opener) {
    Account *account = gpurt_accountOf(ledger->opener = region);
    ledger->funds = account ? (double)account->forecast / patience : 0;
  }
  double saving = gain + leaving - larger(moving - ledger->funds, 0);
  int decision = decide(region, gain, saving, residence->mirrors.first ? ledger->gains : 0);
  ledger->gains += ledger->latest = gain;
  ledger->funds = larger(ledger->funds + (decision == OFFLOAD ? gain - moving : gain / patience), 0);
  ledger->losses = 0;
  residence->questions = 0;
  return decision;
}

/* A region that is faster on the CPU follows the data, until that has cost a round trip. */
static int decideSmall(PollyRegion *region, Ledger *ledger, double gain, double moving,
                       double leaving) {
  int decision = decide(region, gain, gain + 2 * leaving - moving - ledger->losses, ledger->gains);
  if (decision == OFFLOAD)
    ledger->losses += moving - gain;
  charge(ledger, -gain < moving ? -gain : moving);
  return decision;
}

int polly_chooseDevice(PollyRegion *region, const int64_t *work, uint32_t work_kinds,
                       const PollyUse *uses, uint32_t use_count, PollyResidence **residence) {
  int saved_errno = errno, decision;
  gpurt_trace(__func__);
  double gain = gainOf(work, work_kinds);
  Traffic traffic = gpurt_traffic(residence ? *residence : NULL, uses, use_count);
  double moving = copyTime(traffic.missing) + copyTime(traffic.unsaved);
  double leaving = copyTime(traffic.stranded);
  if (residence && gain > 0 && gpurt_openResidence(residence))
    decision = decideLarge(region, *residence, gain, moving, leaving);
  else if (residence && *residence)
    decision = decideSmall(region, &(*residence)->ledger, gain, moving, leaving);
  else
    decision = decide(region, gain, gain - moving, 0);
  if (decision != OFFLOAD) {
    gpurt_countSkip(region, (uint32_t)decision);
    if (residence)
      gpurt_yieldToHost(residence, uses, use_count);
  }
  errno = saved_errno;
  return decision == OFFLOAD;
}
