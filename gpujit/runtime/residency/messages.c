/* Announces what a call of MPI touches, by its signature. GPUJIT.h explains the letters. */
#include <stdatomic.h>
#include <string.h>

#include "alloc/backlog.h"
#include "core/caller.h"
#include "core/process.h"
#include "device/samples.h"
#include "residency/mpi_library.h"
#include "residency/residence.h"

typedef struct {
  PollyResidence *residence; /* any announcement may end it */
  MpiBinding mpi;
  const char *signature;
  const intptr_t *arguments;
  int ranks;
  bool is_root;
  Range written; /* its receive buffer, or everything */
} Call;

static const Range everything = {0, UINTPTR_MAX};

/* Set once a residence has met a request that it did not know. Until then a request alone opens
 * none, so that a program whose regions are all too small pays nothing. */
static atomic_bool has_missed;

/* ---- Announcements ---- */

/* Writing everything leaves the residence open, for the sake of the requests that it knows. */
static void share(Call *call, Range range, uint32_t access) {
  bool is_everything = gpurt_length(range) == UINTPTR_MAX;
  if (is_everything)
    call->residence = polly_shareWithHost(call->residence, NULL, -1, POLLY_HOST_READS);
  else if (gpurt_length(range))
    call->residence = polly_shareWithHost(call->residence, (void *)range.start,
                                          (int64_t)gpurt_length(range), access);
  if (is_everything && access != POLLY_HOST_READS && call->residence)
    gpurt_evictAll(call->residence);
}

/* Unless there is something to move, it is not counted against the residence. A loop may test a
 * request any number of times. */
static void shareQuietly(Call *call, Range range, uint32_t access) {
  PollyResidence *residence = call->residence;
  unsigned affected = access == POLLY_HOST_READS ? SPAN_UNSAVED : SPAN_PRESENT;
  if (residence && gpurt_bytesIn(&residence->mirrors.spans, range, affected))
    share(call, range, access);
  else if (residence && access != POLLY_HOST_READS)
    gpurt_forgetFindings(&residence->memos, range);
}

/* For counts, handles and statuses. */
static void shareSmall(Call *call, intptr_t start, size_t bytes, uint32_t access) {
  shareQuietly(call, (Range){(uintptr_t)start, (uintptr_t)start + bytes}, access);
}

/* ---- Arguments ---- */

/* The position of the first of some letters from `from` on. The signature's length without one. */
static size_t find(const Call *call, size_t from, const char *letters) {
  return from + strcspn(call->signature + from, letters);
}

static bool has(const Call *call, const char *letters) {
  return strpbrk(call->signature, letters) != NULL;
}

/* A number or a handle. Fortran passes them by reference. */
static intptr_t valueAt(const Call *call, size_t position) {
  intptr_t argument = call->arguments[position];
  return call->mpi.is_fortran ? gpurt_handleAt((const void *)argument, sizeof(int)) : argument;
}

static size_t countAt(const Call *call, size_t position) {
  int count = (int)valueAt(call, position);
  return count > 0 ? (size_t)count : 0;
}

/* The length of the call's arrays of requests, statuses or integers. */
static size_t listLength(const Call *call) {
  return has(call, "n") ? countAt(call, find(call, 0, "n")) : 1;
}

/* The elements from the lowest piece of a buffer to the end of its highest. */
static void spanPieces(Call *call, size_t position, int64_t *first, int64_t *end) {
  size_t bytes = (size_t)call->ranks * sizeof(int);
  shareSmall(call, call->arguments[position], bytes, POLLY_HOST_READS);
  shareSmall(call, call->arguments[position + 1], bytes, POLLY_HOST_READS);
  const int *counts = (const int *)call->arguments[position];
  const int *places = (const int *)call->arguments[position + 1];
  for (int i = 0; counts && places && i < call->ranks; i++) {
    if (counts[i] <= 0)
      continue;
    bool is_first = *first == *end;
    if (is_first || places[i] < *first)
      *first = places[i];
    if (is_first || (int64_t)places[i] + counts[i] > *end)
      *end = (int64_t)places[i] + counts[i];
  }
}

static Range bufferAt(Call *call, size_t position) {
  uintptr_t start = (uintptr_t)call->arguments[position];
  if (start && start == (uintptr_t)call->mpi.in_place)
    return (Range){0};
  size_t count = find(call, position, "nNv");
  int64_t first = 0, end = 0;
  if (call->signature[count] == 'v')
    spanPieces(call, count, &first, &end);
  else
    end = (int64_t)countAt(call, count) * (call->signature[count] == 'N' ? call->ranks : 1);
  if (first == end)
    return (Range){0};
  int64_t extent = gpurt_mpiExtent(&call->mpi, valueAt(call, find(call, position, "t")));
  if (extent < 0)
    return everything;
  return (Range){start + (uintptr_t)(first * extent), start + (uintptr_t)(end * extent)};
}

/* ---- The parts of a call ---- */

/* Returns false if the arguments do not say how far the call reaches. */
static bool readArguments(Call *call) {
  for (size_t i = 0; call->mpi.is_fortran && call->signature[i]; i++)
    if (strchr("-nNtocp", call->signature[i]))
      shareSmall(call, call->arguments[i], sizeof(int), POLLY_HOST_READS);
  int rank = 0;
  if (has(call, "pNv") &&
      !gpurt_mpiPlace(&call->mpi, valueAt(call, find(call, 0, "c")), &rank, &call->ranks))
    return false;
  call->is_root = has(call, "p") && (int)valueAt(call, find(call, 0, "p")) == rank;
  return !has(call, "o") ||
         gpurt_isPredefinedMpiOperation(&call->mpi, valueAt(call, find(call, 0, "o")));
}

/* A receive may fill less than its buffer, so what the device has there comes back first. */
static void shareBuffers(Call *call) {
  for (size_t i = 0; call->signature[i]; i++) {
    char letter = call->signature[i];
    if (!strchr(call->is_root ? "rwbRW" : "rwb", letter))
      continue;
    Range range = bufferAt(call, i);
    bool is_written = letter == 'w' || letter == 'W' || (letter == 'b' && !call->is_root);
    share(call, range, is_written ? POLLY_HOST_WRITES : POLLY_HOST_READS);
    if (is_written)
      call->written = range;
  }
}

static void shareResults(Call *call) {
  for (size_t i = 0; call->signature[i]; i++) {
    char letter = call->signature[i];
    size_t bytes = strchr("iIe", letter)  ? sizeof(int)
                   : strchr("sS", letter) ? call->mpi.status_bytes
                   : strchr("qQ", letter) ? call->mpi.request_bytes
                                          : 0;
    bytes *= strchr("ISQ", letter) ? listLength(call) : 1;
    if (bytes)
      shareSmall(call, call->arguments[i], bytes, POLLY_HOST_WRITES);
  }
}

/* Any of the requests may complete. One that unseen code has started has an escaped buffer. */
static void shareAwaited(Call *call, uint64_t escaped) {
  const char *place = (const char *)call->arguments[find(call, 0, "Q")];
  size_t step = call->mpi.request_bytes;
  bool are_known = true;
  for (size_t left = listLength(call); place && left && call->residence; left--, place += step) {
    intptr_t handle = gpurt_handleAt(place, step);
    if (handle == call->mpi.null_request)
      continue;
    const Request *request = gpurt_awaitRequest(&call->residence->requests, handle, place);
    if (request)
      shareQuietly(call, request->written, POLLY_HOST_WRITES);
    are_known &= request != NULL;
  }
  if (are_known)
    return;
  atomic_store_explicit(&has_missed, true, memory_order_relaxed);
  if (escaped == UINT64_MAX)
    share(call, everything, POLLY_HOST_WRITES);
  else
    call->residence = polly_shareLabelled(call->residence, escaped, POLLY_HOST_WRITES);
}

static PollyResidence *shareWithUnseenCode(PollyResidence *residence, uint64_t escaped) {
  residence = polly_shareWithHost(residence, NULL, 0, POLLY_HOST_CALLS);
  return escaped == UINT64_MAX ? polly_shareWithHost(residence, NULL, -1, POLLY_HOST_WRITES)
                               : polly_shareLabelled(residence, escaped, POLLY_HOST_WRITES);
}

/* ---- Entry points ---- */

PollyResidence *polly_beforeMpi(PollyResidence *residence, const PollyMpiCall *callee,
                                const intptr_t *arguments, uint64_t escaped) {
  Call call = {.residence = residence, .signature = callee->signature, .arguments = arguments};
  if (!residence && !(atomic_load_explicit(&has_missed, memory_order_relaxed) && has(&call, "q")))
    return NULL;
  PRESERVE_CALLER();
  gpurt_trace(__func__);
  gpurt_endCpuSample(true);
  if (!gpurt_findMpi(callee, &call.mpi))
    return shareWithUnseenCode(residence, escaped);
  if (!gpurt_openResidence(&call.residence))
    return NULL;
  if (callee->flags & POLLY_MPI_WAITS)
    gpurt_awaitBacklog();
  if (readArguments(&call))
    shareBuffers(&call);
  else
    share(&call, call.written = everything, POLLY_HOST_WRITES);
  shareResults(&call);
  if (has(&call, "Q"))
    shareAwaited(&call, escaped);
  if (call.residence)
    call.residence->requests.starting = call.written;
  return call.residence;
}

void polly_afterMpi(PollyResidence *residence, const PollyMpiCall *callee,
                    const intptr_t *arguments, int result) {
  if (!residence)
    return;
  PRESERVE_CALLER();
  Call call = {.signature = callee->signature, .arguments = arguments};
  const void *code = has(&call, "e") ? (const void *)arguments[find(&call, 0, "e")] : NULL;
  bool has_failed = result || (code && gpurt_handleAt(code, sizeof(int)));
  Requests *requests = &residence->requests;
  if (has_failed || !gpurt_findMpi(callee, &call.mpi)) {
    gpurt_forgetRequests(requests);
  } else if (has(&call, "Q")) {
    gpurt_settleRequests(requests, call.mpi.request_bytes);
  } else if (has(&call, "q")) {
    const void *place = (const void *)arguments[find(&call, 0, "q")];
    intptr_t handle = gpurt_handleAt(place, call.mpi.request_bytes);
    if (handle != call.mpi.null_request)
      gpurt_addRequest(requests, handle, requests->starting);
  }
}
