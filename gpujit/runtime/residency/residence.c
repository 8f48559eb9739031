/* The entry points for data that stays on the device, and when it stops staying. */
#include "residency/residence.h"

#include <stdlib.h>
#include <string.h>

#include "alloc/backlog.h"
#include "core/caller.h"
#include "core/cancellation.h"
#include "core/process.h"
#include "core/transfer_log.h"
#include "cost/startup.h"
#include "device/samples.h"
#include "device/thread.h"
#include "private.h"
#include "region/arrays.h"
#include "residency/uses.h"
#include "transfer/masks.h"

/* Each bounds the bookkeeping for a pattern in which keeping data does not help. */
enum {
  MOST_MIRRORS = 64,
  MOST_GROWTHS = 8,
  FREE_MISSES = 16,
  BYTES_PER_MISS = 256 << 10,
  FREE_QUESTIONS = 1024,
  BYTES_PER_QUESTION = 256,
  IDLE_QUESTIONS = 24
};

/* The driver is slow to say how much memory is free, so smaller requests just try. */
enum { LEAST_CHECKED_BYTES = 1 << 20 };

static const Range everything = {0, UINTPTR_MAX};

static _Thread_local PollyResidence *newest;

bool gpurt_openResidence(PollyResidence **residence) {
  if (!*residence && (*residence = calloc(1, sizeof **residence))) {
    (*residence)->basis = gpurt_basis();
    (*residence)->older = newest;
    newest = *residence;
  }
  return *residence != NULL;
}

/* One that ends in another thread, as a coroutine's may, stays on its own thread's list, empty. */
static void closeResidence(PollyResidence *residence) {
  PollyResidence **link = &newest;
  while (*link && *link != residence)
    link = &(*link)->older;
  if (*link) {
    *link = residence->older;
    free(residence);
  }
}

Traffic gpurt_traffic(const PollyResidence *residence, const PollyUse *uses, uint32_t count) {
  const Spans *spans = residence ? &residence->mirrors.spans : &(const Spans){0};
  Traffic traffic = {0};
  for (const PollyUse *use = uses; use < uses + count; use++) {
    /* Without a mask, finding the cells that changed takes the snapshot across as well. */
    Range needed = gpurt_neededRange(use), written = gpurt_writtenRange(use);
    bool is_masked = gpurt_suitsMask(gpurt_length(written), (size_t)use->cell_bytes);
    double copies = use->cell_bytes && !is_masked ? 2 : 1;
    traffic.missing += (double)gpurt_bytesIn(spans, needed, SPAN_ABSENT);
    traffic.unsaved += copies * (double)gpurt_bytesIn(spans, written, ~SPAN_UNSAVED);
    traffic.stranded += (double)gpurt_bytesIn(spans, needed, SPAN_UNSAVED);
    traffic.outdated += (double)gpurt_bytesIn(spans, written, SPAN_PRESENT);
  }
  return traffic;
}

/* ---- The host's accesses ---- */

static void evict(Mirrors *mirrors, Mirror *mirror) {
  gpurt_bringBack(mirrors, mirror, everything);
  gpurt_dropMirror(mirrors, mirror);
}

static void share(PollyResidence *residence, Range range, uint32_t access) {
  Mirrors *mirrors = &residence->mirrors;
  if (access != POLLY_HOST_READS)
    gpurt_forgetFindings(&residence->memos, range);
  unsigned affected = access == POLLY_HOST_READS ? SPAN_UNSAVED : SPAN_PRESENT;
  for (Mirror *mirror = mirrors->first, *next; mirror; mirror = next) {
    next = mirror->next;
    Range part = gpurt_common(range, mirror->range);
    size_t bytes = gpurt_length(mirror->range);
    if (!gpurt_length(part) ||
        (gpurt_length(part) < bytes && !gpurt_bytesIn(&mirrors->spans, part, affected)))
      continue;
    if (access != POLLY_HOST_DISCARDS && ++mirror->misses > FREE_MISSES + bytes / BYTES_PER_MISS)
      gpurt_bringBack(mirrors, mirror, part = mirror->range);
    else if (access != POLLY_HOST_DISCARDS && access != POLLY_HOST_OVERWRITES)
      gpurt_bringBack(mirrors, mirror, part);
    if (access != POLLY_HOST_READS)
      gpurt_logInvalidation(MEASURED, part.start, part.end);
    if (access != POLLY_HOST_READS && gpurt_length(part) == bytes)
      gpurt_dropMirror(mirrors, mirror);
    else if (access != POLLY_HOST_READS)
      gpurt_paint(&mirrors->spans, part, SPAN_ABSENT);
  }
}

static void foresee(PollyResidence *residence, Range range, uint32_t access) {
  if (residence && residence->forecast.bytes)
    gpurt_forecastAccess(&residence->forecast, range, access);
}

void gpurt_evictAll(PollyResidence *residence) {
  share(residence, everything, POLLY_HOST_WRITES);
}

static void leave(PollyResidence **residence, uint32_t access) {
  if (!*residence)
    return;
  gpurt_awaitBacklog();
  share(*residence, everything, access);
  gpurt_closeLedger(&(*residence)->ledger, (*residence)->basis);
  gpurt_freeSpans(&(*residence)->mirrors.spans);
  gpurt_freeSpans(&(*residence)->forecast.spans);
  gpurt_freeFindings(&(*residence)->memos);
  gpurt_freeLabels(&(*residence)->labels);
  gpurt_forgetRequests(&(*residence)->requests);
  closeResidence(*residence);
  *residence = NULL;
}

void gpurt_endResidence(PollyResidence **residence) { leave(residence, POLLY_HOST_WRITES); }

/* The host stops asking once that has taken as long as a round trip of the data, and a small part
 * of the time that its regions have at stake. */
static void countQuestion(PollyResidence **residence) {
  size_t bytes = (*residence)->mirrors.bytes;
  bool holds = bytes || ((*residence)->forecast.bytes && gpurt_outlook() == OUTLOOK_NO_DEVICE);
  double most = holds ? FREE_QUESTIONS + (double)bytes / BYTES_PER_QUESTION : IDLE_QUESTIONS;
  if ((double)++(*residence)->questions <= most || gpurt_affordsQuestion(&(*residence)->ledger))
    return;
  if (holds)
    foresee(*residence, everything, POLLY_HOST_WRITES);
  leave(residence, POLLY_HOST_WRITES);
}

PollyResidence *polly_shareWithHost(PollyResidence *residence, void *start, int64_t bytes,
                                    uint32_t access) {
  PRESERVE_CALLER();
  gpurt_trace(__func__);
  if (!start && !bytes)
    gpurt_endCpuSample(true);
  if (access == POLLY_HOST_CALLS && residence)
    gpurt_forgetRequests(&residence->requests);
  if (access == POLLY_HOST_WAITS || access == POLLY_HOST_CALLS) {
    gpurt_awaitBacklog();
  } else if (bytes < 0 && access != POLLY_HOST_READS) {
    foresee(residence, everything, POLLY_HOST_WRITES);
    leave(&residence, POLLY_HOST_WRITES);
  } else if (residence && (start || bytes < 0)) { /* null is from a malloc that failed */
    Range range = bytes < 0 ? everything : gpurt_rangeAt(start, 0, bytes);
    share(residence, range, access);
    foresee(residence, range, access);
    if (bytes < 0)
      gpurt_closeLedger(&residence->ledger, residence->basis);
    else if (access != POLLY_HOST_DISCARDS)
      gpurt_chargeHostAccess(&residence->ledger, (double)bytes);
    countQuestion(&residence);
  }
  gpurt_blameRegion(NULL);
  return residence;
}

void polly_privateForget(void *start, long bytes) {
  if (!newest)
    return;
  PRESERVE_CALLER();
  for (PollyResidence *each = newest; each; each = each->older)
    if (bytes < 0)
      gpurt_evictAll(each);
    else
      share(each, gpurt_rangeAt(start, 0, bytes), POLLY_HOST_DISCARDS);
}

/* The function then returns at once, and may never end its residence. */
void polly_privateRefuseAccess(const char *message) {
  gpurt_awaitBacklog();
  polly_privateForget(NULL, -1);
  gpurt_fatal(message);
}

void polly_privateMoveToDevice(void *on_device, void *start, long bytes, int is_last_use) {
  Range range = gpurt_rangeAt(start, 0, bytes);
  PollyResidence *holder = newest;
  while (holder && !gpurt_bytesIn(&holder->mirrors.spans, range, SPAN_PRESENT))
    holder = holder->older;
  Device *device = gpurt_enter(__func__, holder ? holder->mirrors.device : NULL);
  if (!device)
    return;
  Mirrors none = {.device = device};
  gpurt_copyCurrent(holder ? &holder->mirrors : &none, (uintptr_t)on_device, range);
  gpurt_settle(device);
  gpurt_leave();
  if (is_last_use)
    polly_privateForget(start, bytes);
}

PollyResidence *polly_copyInResidence(PollyResidence *residence, void *to, const void *from,
                                      int64_t bytes) {
  PRESERVE_CALLER();
  gpurt_trace(__func__);
  gpurt_endCpuSample(true);
  PollyResidence *owner = residence ? residence : &(PollyResidence){0};
  Mirrors *mirrors = &owner->mirrors;
  gpurt_forgetFindings(&owner->memos, gpurt_rangeAt(to, 0, bytes));
  Range rest = gpurt_rangeAt(from, 0, bytes);
  bool overlap = gpurt_length(gpurt_common(rest, gpurt_rangeAt(to, 0, bytes))) != 0;
  Spans taken = {0};
  if (owner->forecast.bytes)
    gpurt_forecastCopy(&owner->forecast, (uintptr_t)to, rest);
  if (!overlap)
    gpurt_copyUnsaved(mirrors, (uintptr_t)to, rest, &taken, residence && residence->may_queue);
  for (Span span; gpurt_nextSpan(&taken, &rest, SPAN_ABSENT, &span);) {
    size_t skip = span.range.start - (uintptr_t)from, length = gpurt_length(span.range);
    share(owner, span.range, POLLY_HOST_READS);
    /* Typically the boundary of a grid, which both arrays have already. */
    Range target = gpurt_rangeAt(to, (int64_t)skip, (int64_t)length);
    if (gpurt_bytesIn(&mirrors->spans, target, SPAN_CLEAN) &&
        !gpurt_bytesIn(&mirrors->spans, target, SPAN_UNSAVED) &&
        memcmp((char *)to + skip, (const char *)from + skip, length) == 0)
      continue;
    share(owner, target, POLLY_HOST_DISCARDS);
    memmove((char *)to + skip, (const char *)from + skip, length);
  }
  gpurt_freeSpans(&taken);
  if (residence)
    countQuestion(&residence);
  return residence;
}

PollyResidence *polly_fillInResidence(PollyResidence *residence, void *start, int byte,
                                      int64_t bytes) {
  PRESERVE_CALLER();
  gpurt_trace(__func__);
  gpurt_endCpuSample(true);
  PollyResidence *owner = residence ? residence : &(PollyResidence){0};
  Range rest = gpurt_rangeAt(start, 0, bytes);
  gpurt_forgetFindings(&owner->memos, rest);
  foresee(owner, rest, POLLY_HOST_OVERWRITES);
  gpurt_fillPresent(&owner->mirrors, rest, (unsigned char)byte, owner->may_queue);
  for (Span span; gpurt_nextSpan(&owner->mirrors.spans, &rest, SPAN_ABSENT, &span);)
    memset((void *)span.range.start, byte, gpurt_length(span.range));
  if (residence)
    countQuestion(&residence);
  return residence;
}

void gpurt_yieldToHost(PollyResidence **residence, const PollyUse *uses, uint32_t count) {
  if (!*residence)
    return;
  /* Two uses may be of one array, so nothing is given up until all have what they read. */
  for (const PollyUse *use = uses; use < uses + count; use++)
    share(*residence, gpurt_neededRange(use), POLLY_HOST_READS);
  for (const PollyUse *use = uses; use < uses + count; use++)
    share(*residence, gpurt_writtenRange(use),
          use->cell_bytes ? POLLY_HOST_WRITES : POLLY_HOST_OVERWRITES);
  countQuestion(residence);
}

/* ---- Regions ---- */

static bool isCovered(const Mirrors *mirrors, const PollyUse *use) {
  Range range = gpurt_touchedRange(use);
  for (const Mirror *mirror = mirrors->first; mirror; mirror = mirror->next)
    if (mirror->range.start <= range.start && range.end <= mirror->range.end)
      return true;
  return !gpurt_length(range);
}

/* Whether a mirror serves one of the uses as it is, or else would have to grow for one. */
static void classify(const Mirror *mirror, const PollyUse *uses, uint32_t count, bool *serves,
                     bool *grows) {
  *serves = *grows = false;
  for (const PollyUse *use = uses; use < uses + count; use++) {
    size_t common = gpurt_length(gpurt_common(mirror->range, gpurt_touchedRange(use)));
    *serves |= common && common == gpurt_length(gpurt_touchedRange(use));
    *grows |= common && common < gpurt_length(gpurt_touchedRange(use));
  }
}

/* Whether the device might lack room for the region beside what is kept there already. */
static bool isCrowded(PollyResidence *residence, const PollyArray *arrays, uint32_t array_count,
                      const PollyUse *uses, uint32_t use_count) {
  const Mirrors *mirrors = &residence->mirrors;
  double wanted = 0, scratch = 0;
  for (uint32_t i = 0; i < array_count; i++) {
    if (i >= use_count)
      scratch += (double)arrays[i].bytes;
    else if (!isCovered(mirrors, &uses[i]))
      wanted += 2 * (double)uses[i].bytes;
    else if (uses[i].cell_bytes &&
             gpurt_bytesIn(&mirrors->spans, gpurt_writtenRange(&uses[i]), ~SPAN_UNSAVED))
      wanted += (double)uses[i].bytes;
  }
  if (wanted == 0 && scratch <= residence->scratch_found)
    return false;
  residence->scratch_found = scratch;
  wanted += scratch;
  Device *device = mirrors->device;
  if (wanted < LEAST_CHECKED_BYTES)
    return false;
  char why[MESSAGE_BYTES];
  Activation activation;
  size_t available = 0, total;
  if (gpurt_activate(&activation, device, why))
    device->driver->cuMemGetInfo(&available, &total);
  gpurt_deactivate(&activation);
  return wanted > (double)available;
}

static void makeRoom(PollyResidence *residence, const PollyArray *arrays, uint32_t array_count,
                     const PollyUse *uses, uint32_t use_count) {
  Mirrors *mirrors = &residence->mirrors;
  bool crowded = mirrors->first && isCrowded(residence, arrays, array_count, uses, use_count);
  size_t rank = 0;
  for (Mirror *mirror = mirrors->first, *next; mirror; mirror = next) {
    next = mirror->next;
    bool serves, grows;
    classify(mirror, uses, use_count, &serves, &grows);
    bool is_old = ++rank > MOST_MIRRORS;
    if (grows ? crowded || mirror->growths >= MOST_GROWTHS : !serves && (crowded || is_old))
      evict(mirrors, mirror);
  }
}

static void place(PollyResidence *residence, PollyUse *uses, uint32_t count) {
  Mirrors *mirrors = &residence->mirrors;
  Device *device = gpurt_thread.active.device;
  if (mirrors->first && mirrors->device != device) {
    gpurt_fail("the arrays are on another device");
    return;
  }
  mirrors->device = device;
  /* A later array may move an earlier one's mirror, so addresses are taken afterwards. */
  for (PollyUse *use = uses; use < uses + count; use++) {
    residence->at_stake |=
        gpurt_bytesIn(&mirrors->spans, gpurt_writtenRange(use), SPAN_UNSAVED) != 0;
    if (use->bytes > 0 && !gpurt_mirrorFor(mirrors, gpurt_touchedRange(use)))
      return;
  }
  for (PollyUse *use = uses; use < uses + count; use++) {
    if (use->bytes <= 0)
      continue;
    Mirror *mirror = gpurt_mirrorFor(mirrors, gpurt_touchedRange(use));
    if (!gpurt_bringIn(mirrors, mirror, gpurt_neededRange(use)) ||
        (use->cell_bytes &&
         !gpurt_watch(mirrors, mirror, gpurt_writtenRange(use), (size_t)use->cell_bytes)))
      return;
    if (use->written_bytes > 0)
      mirror->user = gpurt_thread.region;
    use->on_device = (void *)(uintptr_t)gpurt_mirroredAddress(mirror, (uintptr_t)use->start);
  }
}

int polly_beginResidentRegion(PollyRegion *region, PollyArray *arrays, uint32_t array_count,
                              PollyUse *uses, uint32_t use_count, PollyResidence **residence) {
  gpurt_trace(__func__);
  gpurt_blameRegion(region);
  gpurt_logUses(region, uses, use_count);
  if (*residence) {
    PRESERVE_CALLER();
    Mirrors *mirrors = &(*residence)->mirrors;
    makeRoom(*residence, arrays, array_count, uses, use_count);
    /* What is there already needs no room, and no check that it can be copied. */
    for (uint32_t i = 0; i < use_count; i++)
      if (isCovered(mirrors, &uses[i]) &&
          !(arrays[i].flags & POLLY_ARRAY_UNCERTAIN &&
            gpurt_bytesIn(&mirrors->spans, gpurt_neededRange(&uses[i]), SPAN_ABSENT)))
        arrays[i].bytes = 0;
  }
  if (!polly_beginRegion(region, arrays, array_count))
    return 0;
  for (PollyUse *use = uses; use < uses + use_count; use++)
    use->on_device = NULL;
  if (!gpurt_openResidence(residence)) {
    gpurt_fail(OUT_OF_HOST_MEMORY);
  } else {
    (*residence)->questions = 0;
    (*residence)->at_stake = false;
    place(*residence, uses, use_count);
  }
  return 1;
}

int polly_endResidentRegion(PollyRegion *region, const PollyUse *uses, uint32_t use_count,
                            PollyResidence **residence) {
  gpurt_trace(__func__);
  bool launched = gpurt_thread.figures.launches != 0 && !gpurt_thread.is_abandoned;
  Thread *thread = &gpurt_thread;
  thread->committed |= launched && (*residence)->at_stake;
  if (*residence)
    (*residence)->may_queue =
        __atomic_load_n(&region->flags, __ATOMIC_RELAXED) & POLLY_REGION_MAY_QUEUE;
  /* A region that could still fall back has to know whether its kernels ran. */
  if (thread->region == region && thread->kernels_queued && thread->committed && !thread->failed &&
      (*residence)->may_queue && !gpurt_isSamplingGpu())
    gpurt_deferWork(thread->active.device, region);
  int outcome = polly_endRegion(region);
  PRESERVE_CALLER();
  if (outcome == POLLY_REGION_FAILED)
    leave(residence, POLLY_HOST_DISCARDS);
  for (const PollyUse *use = uses; *residence && use < uses + use_count; use++) {
    Spans *spans = &(*residence)->mirrors.spans;
    gpurt_forgetFindings(&(*residence)->memos, gpurt_writtenRange(use));
    if (outcome == POLLY_REGION_DONE && !use->cell_bytes)
      gpurt_paint(spans, gpurt_writtenRange(use), SPAN_DIRTY);
    else if (outcome == POLLY_REGION_RUN_ORIGINAL && launched)
      gpurt_paint(spans, gpurt_writtenRange(use), SPAN_ABSENT);
  }
  /* A cancelled thread would never bring its data back. */
  if (gpurt_mayBeCancelled(region->module))
    gpurt_endResidence(residence);
  return outcome;
}
