#include "cost/startup.h"

#include <link.h>
#include <stdatomic.h>
#include <string.h>

#include "core/caller.h"
#include "core/process.h"
#include "cost/background.h"
#include "cost/card.h"
#include "device/kernel.h"
#include "device/thread.h"

/* Without a clock, the move comes once this many times the share `warm_up` has been forgone. Counts
 * take the CPU at its best, so by then the second thread has had most of the time that it needs. */
static const double counted_delay = 1.5;

/* In nanoseconds, what all regions have forgone for want of a running GPU. */
static _Atomic int64_t forgone[BASES];
/* Whether there is a context in every run that has come this far, however fast it was. */
static atomic_bool context_is_certain;
static atomic_bool must_repeat;

static int isDriver(struct dl_phdr_info *info, size_t size, void *unused) {
  (void)size, (void)unused;
  return strstr(info->dlpi_name, "/libcuda.so") != NULL;
}

/* Whoever else loaded the driver has most likely made a context too. */
static bool hasContext(void) {
  static _Atomic unsigned long long loads_without_driver;
  if (gpurt_hasCudaContext() || (gpurt_outlook() == OUTLOOK_EMULATOR && gpurt_devices()))
    return true;
  if (gpurt_backgroundAge())
    return false;
  unsigned long long loads = gpurt_linkerCounts().loads;
  if (loads != loads_without_driver && dl_iterate_phdr(isDriver, NULL))
    return true;
  loads_without_driver = loads;
  return false;
}

/* The emulator starts at once, unless it is told to take its time. */
static bool startsForFree(void) {
  Outlook outlook = gpurt_outlook();
  return outlook == OUTLOOK_EMULATOR ? !gpuemu_startsSlowly() : outlook != OUTLOOK_GPU;
}

bool gpurt_startIsAhead(void) { return !startsForFree() && !hasContext(); }

/* A file of costs that sets `patience` but not `warm_up` means it for start-up too. Kernels that
 * are not cached cannot be loaded ahead. */
static bool startsInForeground(void) {
  const GivenCosts *given = gpurt_givenCosts();
  return (given->patience && !given->warm_up) || gpurt_settings()->no_cache;
}

Basis gpurt_basis(void) {
  return must_repeat || startsForFree() || startsInForeground() ? BY_COUNTS : BY_TIMES;
}

void gpurt_noteCall(PollyRegion *region) {
  if (must_repeat || __atomic_load_n(&region->flags, __ATOMIC_RELAXED) & POLLY_REGION_SAME_BITS)
    return;
  Account *account = gpurt_accountOf(region);
  if (!account || atomic_exchange(&account->was_called, true))
    must_repeat = true;
}

/* ---- In the foreground ---- */

/* The program waits for all of the start-up, so that must have been forgone many times over. */
static bool paysInForeground(const Claim *claim) {
  const Costs *costs = gpurt_costs();
  Tally *tally = &claim->account->tallies[BY_COUNTS];
  double context = hasContext() ? 0 : costs->context;
  double kernels = gpurt_kernelsAreLoaded(claim->region) ? 0 : costs->kernels;
  double backing = gpurt_larger((double)tally->forgone, claim->follows ? claim->backing : 0);
  if (claim->saving >= context + kernels ||
      ((double)forgone[BY_COUNTS] >= costs->patience * context &&
       backing >= costs->patience * kernels)) {
    tally->forgone = 0; /* the kernels may have to be loaded again */
    return true;
  }
  forgone[BY_COUNTS] += gpurt_wholeTime(claim->saving);
  tally->forgone += gpurt_wholeTime(claim->saving);
  return false;
}

int polly_paysOff(PollyRegion *region, int64_t saving_ns) {
  PRESERVE_CALLER();
  gpurt_trace(__func__);
  Claim claim = {.region = region, .saving = gpurt_larger((double)saving_ns, 0)};
  bool pays =
      startsForFree() || !(claim.account = gpurt_accountOf(region)) || paysInForeground(&claim);
  if (!pays)
    gpurt_countSkip(region, SKIP_START_UP);
  return pays;
}

/* ---- In the background ---- */

static void request(PollyRegion *region, Account *account) {
  if (!account->request)
    account->request = gpurt_requestKernels(region);
}

/* A region that has run only once may be part of the set-up, and is not loaded on the off chance. */
void gpurt_expectKernels(PollyRegion *region, Account *account, Basis basis) {
  if (!account->request && !startsForFree() && !startsInForeground() &&
      (account->tallies[basis].is_repeated || gpurt_backgroundIsRunning()))
    request(region, account);
}

/* Whether the process and the claim's group have forgone a share of their costs. */
static bool hasEarned(const Claim *claim, double share, bool has_context) {
  const Costs *costs = gpurt_costs();
  double own = (double)claim->account->tallies[claim->basis].forgone;
  return (has_context || (double)forgone[claim->basis] >= share * costs->context) &&
         gpurt_larger(own, claim->backing) >= share * costs->kernels;
}

/* What is left to do for the claim is done by the time that this returns OFFLOAD, or else by the
 * region itself. */
static int waitFor(const Claim *claim) {
  uint64_t own = claim->account->request;
  if (own && gpurt_isServed(own))
    return OFFLOAD;
  /* The thread loads the whole group's kernels at once, where each region would load only its own. */
  if (own)
    gpurt_runBackground(hasContext());
  return gpurt_awaitBackground() ? OFFLOAD : SKIP_STARTING;
}

/* A file of costs that sets only `warm_up` means it for teams too. */
static bool isPatientTeam(const Claim *claim) {
  const GivenCosts *given = gpurt_givenCosts();
  return claim->has_team && (given->team_warm_up || !given->warm_up);
}

/* What a team forgoes while it saves up for its copies counts towards the context too. */
static double forgoneByTeam(const Claim *claim) {
  return gpurt_larger((double)forgone[claim->basis], claim->backing);
}

static bool teamWaits(const Claim *claim, bool has_context) {
  const Costs *costs = gpurt_costs();
  return isPatientTeam(claim) && !has_context &&
         forgoneByTeam(claim) < costs->team_warm_up * costs->context;
}

/* By counts, a team goes on for the whole of the context's time after it has started the thread. */
static bool teamGoesOn(const Claim *claim) {
  static _Atomic int64_t started_at = -1;
  if (!isPatientTeam(claim) || context_is_certain)
    return false;
  if (started_at < 0 && !teamWaits(claim, false))
    started_at = gpurt_wholeTime(forgoneByTeam(claim));
  return started_at < 0 || forgoneByTeam(claim) < (double)started_at + gpurt_costs()->context;
}

/* The call stays on the CPU. Only a call that is repeated is evidence that the program goes on. */
static int postpone(const Claim *claim) {
  Tally *tally = &claim->account->tallies[claim->basis];
  bool has_context = hasContext();
  bool starts = hasEarned(claim, gpurt_costs()->warm_up, has_context) && tally->is_repeated &&
                !teamWaits(claim, has_context);
  if (starts || (claim->account->request && gpurt_backgroundIsRunning())) {
    request(claim->region, claim->account);
    gpurt_runBackground(has_context);
  }
  if (tally->is_repeated)
    forgone[claim->basis] += gpurt_wholeTime(claim->saving);
  tally->forgone += gpurt_wholeTime(claim->saving);
  return gpurt_backgroundIsRunning() ? SKIP_STARTING : SKIP_START_UP;
}

/* A group moves when all the kernels that have been asked for are loaded. */
static int admitByTimes(const Claim *claim) {
  const Costs *costs = gpurt_costs();
  uint64_t own = claim->account->request;
  if (own && gpurt_isServed(own) && (claim->follows || !gpurt_backgroundIsRunning()))
    return OFFLOAD;
  double context = gpurt_larger(costs->context - (double)gpurt_backgroundAge(), 0);
  if (claim->saving >= (hasContext() ? 0 : context) + costs->kernels ||
      (claim->follows && hasEarned(claim, costs->warm_up, true)))
    return waitFor(claim);
  return postpone(claim);
}

/* A group moves at a count, whether or not the second thread has finished. */
static int admitByCounts(const Claim *claim) {
  const Costs *costs = gpurt_costs();
  bool is_repeated = claim->account->tallies[BY_COUNTS].is_repeated;
  if (claim->saving < (context_is_certain ? 0 : costs->context) + costs->kernels &&
      !((is_repeated || claim->follows) && !teamGoesOn(claim) &&
        hasEarned(claim, counted_delay * costs->warm_up, context_is_certain)))
    return postpone(claim);
  context_is_certain = true;
  return waitFor(claim);
}

/* Before the first decision, no measured time can have had a part in starting the driver. */
void gpurt_noteCountedSaving(double saving) {
  static atomic_bool is_later;
  const Costs *costs = gpurt_costs();
  if (saving >= costs->context + costs->kernels ||
      (!is_later && !atomic_exchange(&is_later, true) && hasContext()))
    context_is_certain = true;
}

int gpurt_admit(const Claim *claim) {
  Tally *tally = &claim->account->tallies[claim->basis];
  if (startsForFree())
    return OFFLOAD;
  if (startsInForeground())
    return paysInForeground(claim) ? OFFLOAD : SKIP_START_UP;
  if (tally->has_moved)
    return OFFLOAD;
  int decision = claim->basis == BY_TIMES ? admitByTimes(claim) : admitByCounts(claim);
  if (decision == OFFLOAD)
    tally->has_moved = true;
  return decision;
}

/* ---- The card ---- */

static Costs cards[BASES];
enum { UNKNOWN, LEARNING, KNOWN };
static atomic_int card_states[BASES];

const Costs *gpurt_cardCosts(Basis basis) {
  return card_states[basis] == KNOWN ? &cards[basis] : gpurt_costs();
}

bool gpurt_learnCard(Basis basis) {
  if (card_states[basis] != UNKNOWN || gpurt_outlook() != OUTLOOK_GPU)
    return false;
  char why[MESSAGE_BYTES];
  Device *device;
  gpurt_selectedDevice(&device, why);
  gpurt_flushFigures();
  int unknown = UNKNOWN;
  if (!device || !atomic_compare_exchange_strong(&card_states[basis], &unknown, LEARNING))
    return false;
  cards[basis] = gpurt_costsOf(device);
  card_states[basis] = KNOWN;
  return true;
}
