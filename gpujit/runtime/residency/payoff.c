/* Whether a call of a region is faster on the GPU, together with those that share its data. */
#include "residency/payoff.h"

#include <stddef.h>

#include "core/caller.h"
#include "core/cancellation.h"
#include "core/observation.h"
#include "core/process.h"
#include "core/transfer_log.h"
#include "cost/startup.h"
#include "device/samples.h"
#include "device/thread.h"
#include "residency/residence.h"

enum {
  /* A region that leaves its kernels queued costs this fraction of one that waits. */
  QUEUED_DIVISOR = 8,
  /* Between two gains, small regions may lose as much as beginning so many regions takes. */
  SLACK_REGIONS = 100,
  /* A region whose copies in have outweighed its gain so often in a row will go on needing them. */
  MOST_SUBSIDIES = 8,
  /* So few bytes move in about the time that any copy takes. */
  SMALL_TABLE_BYTES = 64 << 10,
  /* Only bytes beyond these are charged to the CPU's memory, since its caches may hold the rest. */
  CACHED_BYTES = 128 << 20,
  /* A question takes a hundredth of this, and a stretch saves up for so many. */
  NANOSECONDS_PER_QUESTION = 2000,
  SAVED_QUESTIONS = 20000,
  /* In nanoseconds: a quarter of the two seconds that the strictest watchdog allows. */
  LONGEST_WATCHED_KERNEL = 500000000
};

/* One call of a region. Times are in nanoseconds. */
typedef struct {
  Claim claim;
  double work[POLLY_WORK_KINDS];
  double bytes; /* that it reads or writes */
  Traffic traffic;
  PollyResidence *residence; /* null if the call is weighed by itself */
  bool may_queue;

  SizeClass *size;       /* null unless times decide */
  double on_cpu, on_gpu; /* from the counts, with a wait for the kernels */
  double gain;           /* on a running GPU, with the data in place */
  double moving;         /* the copies, and the first inspection, that offloading it adds */
} Call;

/* ---- One call ---- */

static double cpuTime(const Costs *costs, const Call *call) {
  const double *work = call->work;
  double issued = work[POLLY_WORK_OPERATIONS] * costs->cpu_operation +
                  work[POLLY_WORK_DIVISIONS] * costs->cpu_division +
                  work[POLLY_WORK_CALLS] * costs->cpu_call +
                  work[POLLY_WORK_STRIDED] * costs->cpu_strided;
  double on_one_core = gpurt_larger(issued, work[POLLY_WORK_CHAINED] * costs->cpu_chained);
  double cores = gpurt_larger(work[POLLY_WORK_CORES], 1);
  double per_byte = gpurt_larger(costs->cpu_byte / cores, costs->cpu_bus_byte);
  /* Strided accesses span more bytes than they move. */
  double streamed = gpurt_smaller(call->bytes, 8 * work[POLLY_WORK_OPERATIONS]) - CACHED_BYTES;
  return gpurt_larger(on_one_core / cores, streamed * per_byte);
}

static double gpuTime(const Costs *costs, const double *work) {
  return costs->region + work[POLLY_WORK_LAUNCHES] * costs->launch +
         gpurt_larger(work[POLLY_WORK_OPERATIONS] * costs->gpu_operation,
                      work[POLLY_WORK_DOUBLES] * costs->gpu_double) +
         work[POLLY_WORK_SERIAL] * costs->gpu_serial +
         work[POLLY_WORK_INSPECTED] * costs->cpu_operation;
}

static double movingTime(const Costs *costs, Traffic traffic) {
  return gpurt_copyTime(costs, traffic.missing) + gpurt_copyTime(costs, traffic.unsaved);
}

/* If the counts have proved too high for the original loops, so they are for the inspector. A
 * repeated region takes a short one as part of start-up, so that it can move with its group. */
static double firstInspection(const Call *call) {
  const Costs *costs = gpurt_costs();
  double factor = call->size ? gpurt_smaller(gpurt_cpuFactor(call->size), 1) : 1;
  double time = factor * call->work[POLLY_WORK_INSPECTED_ONCE] * costs->cpu_operation;
  bool is_repeated = call->claim.account->tallies[call->claim.basis].is_repeated;
  return is_repeated && time < costs->kernels ? 0 : time;
}

static void estimate(Call *call) {
  const Costs *costs = gpurt_cardCosts(call->claim.basis);
  double on_cpu = call->on_cpu = cpuTime(costs, call);
  double on_gpu = call->on_gpu = gpuTime(costs, call->work);
  if (call->may_queue)
    on_gpu -= costs->region - costs->region / QUEUED_DIVISOR;
  if (call->claim.basis == BY_TIMES) {
    call->size = gpurt_sizeClass(call->claim.account, on_cpu);
    on_cpu *= gpurt_cpuFactor(call->size);
    on_gpu *= gpurt_gpuFactor(call->size, call->on_gpu);
  }
  gpurt_debug("   estimates: %.3f ms on the CPU, %.3f ms in kernels", on_cpu / 1e6, on_gpu / 1e6);
  call->gain = on_cpu - on_gpu;
  call->moving = movingTime(costs, call->traffic) + firstInspection(call);
}

/* ---- A run of regions that can keep their data on the device ---- */

void gpurt_closeLedger(Ledger *ledger, Basis basis) {
  Account *account = ledger->opener ? gpurt_accountOf(ledger->opener) : NULL;
  if (account)
    account->tallies[basis].forecast = gpurt_wholeTime(ledger->gains);
  *ledger = (Ledger){0};
}

static void charge(Ledger *ledger, double nanoseconds) {
  ledger->gains = gpurt_larger(ledger->gains - nanoseconds, 0);
  ledger->funds = gpurt_larger(ledger->funds - nanoseconds / gpurt_costs()->patience, 0);
}

/* Had these bytes been on the device, they would have gone back and forth. */
void gpurt_chargeHostAccess(Ledger *ledger, double bytes) {
  charge(ledger, 2 * bytes * gpurt_costs()->byte);
}

bool gpurt_affordsQuestion(Ledger *ledger) {
  return (ledger->recent -= NANOSECONDS_PER_QUESTION) >= 0;
}

static void openLedger(const Call *call) {
  Ledger *ledger = &call->residence->ledger;
  const Claim *claim = &call->claim;
  if (!ledger->opener) {
    ledger->opener = claim->region;
    double forecast = (double)claim->account->tallies[claim->basis].forecast;
    ledger->funds = forecast / gpurt_costs()->patience;
  }
}

/* A table of sines, say, is not worth other bits in everything that is computed from it. */
static bool makesInexactTable(const Call *call) {
  uint32_t flags = __atomic_load_n(&call->claim.region->flags, __ATOMIC_RELAXED);
  return !(flags & POLLY_REGION_SAME_BITS) && call->work[POLLY_WORK_CALLS] > 0 &&
         gpurt_larger(call->traffic.stranded, call->traffic.outdated) < SMALL_TABLE_BYTES;
}

static bool needsSubsidy(const Call *call) {
  const Costs *costs = gpurt_cardCosts(call->claim.basis);
  return gpurt_copyTime(costs, call->traffic.missing) >
         call->gain + gpurt_copyTime(costs, call->traffic.stranded);
}

/* How many times over the funds pay for a call's copies. Those that come back in every step would
 * otherwise use up all that the other regions gain. */
static double priceOfFunds(const Call *call) {
  int subsidies = call->claim.account->tallies[call->claim.basis].subsidies;
  return subsidies >= MOST_SUBSIDIES && needsSubsidy(call) ? gpurt_costs()->patience : 1;
}

/* What offloading the call saves, in view of the regions around it. */
static double savingOf(const Call *call) {
  if (!call->residence)
    return call->gain - call->moving;
  const Costs *costs = gpurt_cardCosts(call->claim.basis);
  const Ledger *ledger = &call->residence->ledger;
  double leaving = gpurt_copyTime(costs, call->traffic.stranded);
  /* Copies that no single call pays for are paid from what the stretch has gained so far, and from
   * a fraction of what it has forgone. */
  if (call->gain > 0)
    return call->gain + leaving - gpurt_larger(call->moving - ledger->funds / priceOfFunds(call), 0);
  if (makesInexactTable(call))
    return call->gain;
  /* A region that is faster on the CPU follows its data, until that has cost a round trip and a
   * little of the group's gains. That little keeps a multigrid's coarse levels on the device. */
  double returning = gpurt_larger(leaving, gpurt_copyTime(costs, call->traffic.outdated));
  double slack = gpurt_smaller(ledger->gains / costs->patience, SLACK_REGIONS * costs->region);
  return call->gain + (returning > 0 ? leaving + returning + slack : 0) - call->moving -
         ledger->losses;
}

static void enterInLedger(const Call *call, bool is_offloaded) {
  Ledger *ledger = &call->residence->ledger;
  double gain = call->gain, moving = call->moving;
  if (gain > 0) {
    Tally *tally = &call->claim.account->tallies[call->claim.basis];
    double income =
        is_offloaded ? gain - moving * priceOfFunds(call) : gain / gpurt_costs()->patience;
    if (is_offloaded && !needsSubsidy(call))
      tally->subsidies = 0;
    else if (is_offloaded && tally->subsidies < MOST_SUBSIDIES)
      tally->subsidies++;
    ledger->gains += gain;
    ledger->recent = gpurt_smaller(gpurt_larger(ledger->recent, 0) + gain,
                                   (double)SAVED_QUESTIONS * NANOSECONDS_PER_QUESTION);
    ledger->funds = gpurt_larger(ledger->funds + income, 0);
    ledger->losses = 0;
    call->residence->questions = 0;
  } else {
    ledger->losses += is_offloaded ? moving - gain : 0;
    charge(ledger, gpurt_smaller(-gain, moving));
  }
}

/* ---- The decision ---- */

/* Says whether the call has enough work, and would gain if that were one parallel kernel. */
static bool isTooSerial(const Call *call) {
  const Costs *costs = gpurt_cardCosts(call->claim.basis);
  double in_sequence = call->work[POLLY_WORK_SERIAL] * costs->gpu_serial +
                       (call->work[POLLY_WORK_LAUNCHES] - 1) * costs->launch;
  return call->on_gpu > call->on_cpu && call->on_cpu > call->on_gpu - in_sequence;
}

static int refusal(const Call *call) {
  if (call->gain > 0)
    return 2 * firstInspection(call) > call->moving ? SKIP_INSPECTION : SKIP_COPIES;
  if (call->gain + call->work[POLLY_WORK_INSPECTED] * gpurt_costs()->cpu_operation > 0)
    return SKIP_INSPECTIONS;
  return isTooSerial(call) ? SKIP_SERIAL : POLLY_SKIP_UNPROFITABLE;
}

/* A persistent kernel runs a whole time loop, and one that is ended takes the program with it. */
static bool risksWatchdog(const Call *call) {
  char why[MESSAGE_BYTES];
  Device *device = NULL;
  if (call->on_gpu > gpurt_larger(call->work[POLLY_WORK_LAUNCHES], 1) * LONGEST_WATCHED_KERNEL)
    gpurt_selectedDevice(&device, why);
  return device && device->has_watchdog;
}

/* `residence` is null if the call is to be weighed by itself. */
static int weigh(Call *call, PollyResidence **residence) {
  Claim *claim = &call->claim;
  estimate(call);
  if (residence && (call->gain > 0 ? gpurt_openResidence(residence) : *residence != NULL)) {
    call->residence = *residence;
    if (call->gain > 0)
      openLedger(call);
    claim->backing = call->residence->ledger.gains;
    claim->follows = call->residence->mirrors.first != NULL;
  }
  claim->saving = savingOf(call);
  if (claim->saving > 0 || claim->backing > 0)
    gpurt_expectKernels(claim->region, claim->account, claim->basis);
  int decision = claim->saving > 0 ? gpurt_admit(claim) : refusal(call);
  /* Only a running driver tells which card there is. */
  if (decision == OFFLOAD && gpurt_learnCard(claim->basis)) {
    estimate(call);
    if (savingOf(call) <= 0)
      decision = refusal(call);
  }
  if (decision == OFFLOAD && risksWatchdog(call))
    decision = SKIP_WATCHDOG;
  if (call->residence)
    enterInLedger(call, decision == OFFLOAD);
  claim->account->tallies[claim->basis].is_repeated = true;
  return decision;
}

static int choose(Call *call, const PollyUse *uses, uint32_t count, PollyResidence **residence) {
  Claim *claim = &call->claim;
  uint32_t flags = __atomic_load_n(&claim->region->flags, __ATOMIC_RELAXED);
  claim->basis = gpurt_basis();
  claim->has_team = call->work[POLLY_WORK_CORES] > 1;
  /* What measured times have put on the device must not sway a decision by counts. */
  if (residence && *residence && (*residence)->basis != claim->basis)
    gpurt_endResidence(residence);
  const Costs *costs = gpurt_costs();
  Traffic alone = gpurt_traffic(NULL, uses, count);
  for (const PollyUse *use = uses; use < uses + count; use++)
    call->bytes += (double)use->bytes;
  gpurt_noteCountedSaving(cpuTime(costs, call) - gpuTime(costs, call->work) -
                          movingTime(costs, alone));
  /* Nor may it sway the first call of a region whose two sides can differ in their bits. */
  if (claim->basis == BY_TIMES && !(flags & POLLY_REGION_SAME_BITS)) {
    claim->basis = BY_COUNTS;
    residence = NULL;
  }
  if (gpurt_mayBeCancelled(claim->region->module))
    residence = NULL;
  call->may_queue = residence && flags & POLLY_REGION_MAY_QUEUE;
  call->traffic = residence && *residence ? gpurt_traffic(*residence, uses, count) : alone;
  return weigh(call, residence);
}

int polly_mayHaveDevice(void) {
  PRESERVE_CALLER();
  return gpurt_outlook() != OUTLOOK_NO_DEVICE || gpurt_isObserved();
}

/* Enters a call in the forecast. Returns the decision, which changes only if there is no device. */
static int observe(const Call *call, int decision, const PollyUse *uses, uint32_t count,
                   PollyResidence **residence) {
  const Costs *costs = gpurt_costs();
  bool keeps = residence && *residence;
  double on_gpu = call->on_gpu - call->may_queue * (costs->region - costs->region / QUEUED_DIVISOR);
  bool would = gpurt_forecastCall(keeps ? &(*residence)->forecast : NULL, call->claim.region,
                                  call->gain, on_gpu, uses, count);
  call->claim.account->guess.last_on_cpu = gpurt_wholeTime(call->on_cpu);
  bool has_device = gpurt_outlook() != OUTLOOK_NO_DEVICE;
  return has_device ? decision : would ? SKIP_NO_DEVICE : refusal(call);
}

static bool isPaused(Account *account) { return account->pause > 0 && account->pause-- > 0; }

int polly_chooseDevice(PollyRegion *region, const int64_t *work, uint32_t work_kinds,
                       const PollyUse *uses, uint32_t use_count, PollyResidence **residence) {
  PRESERVE_CALLER();
  int decision = POLLY_SKIP_UNPROFITABLE;
  gpurt_trace(__func__);
  gpurt_endCpuSample(residence && *residence);
  gpurt_noteCall(region);
  gpurt_blameRegion(region);
  Call call = {.claim = {.region = region, .account = gpurt_accountOf(region)}};
  for (uint32_t i = 0; i < work_kinds && i < POLLY_WORK_KINDS; i++)
    call.work[i] = gpurt_larger((double)work[i], 0);
  /* Without a device there is nothing to weigh, and polly_beginRegion records the reason. */
  if (gpurt_outlook() == OUTLOOK_NO_DEVICE && !gpurt_isObserved())
    decision = OFFLOAD;
  else if (call.claim.account && isPaused(call.claim.account))
    decision = SKIP_ABANDONED;
  else if (call.claim.account)
    decision = choose(&call, uses, use_count, residence);
  if (call.on_gpu > 0 && gpurt_isObserved())
    decision = observe(&call, decision, uses, use_count, residence);
  if (call.claim.account) {
    double inspecting = call.work[POLLY_WORK_INSPECTED] * gpurt_costs()->cpu_operation;
    call.claim.account->guess.wasted = decision == OFFLOAD ? 0 : gpurt_wholeTime(inspecting);
  }
  if (decision != OFFLOAD) {
    gpurt_countSkip(region, (uint32_t)decision);
    if (residence)
      gpurt_yieldToHost(residence, uses, use_count);
    gpurt_blameRegion(NULL);
  }
  if (call.size && decision == OFFLOAD)
    gpurt_beginGpuSample(call.size, call.on_gpu);
  else if (call.size)
    gpurt_beginCpuSample(call.size, call.on_cpu, call.on_gpu, residence && *residence);
  return decision == OFFLOAD;
}
