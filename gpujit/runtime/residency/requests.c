#include "residency/requests.h"

#include <stdlib.h>
#include <string.h>

/* The limit bounds the searches. */
enum { FIRST_CAPACITY = 16, MOST_REQUESTS = 1024 };

intptr_t gpurt_handleAt(const void *place, size_t bytes) {
  int narrow;
  intptr_t wide;
  if (bytes == sizeof narrow)
    return *(int *)memcpy(&narrow, place, sizeof narrow);
  return *(intptr_t *)memcpy(&wide, place, sizeof wide);
}

void gpurt_addRequest(Requests *requests, intptr_t handle, Range written) {
  if (requests->count == requests->capacity) {
    size_t capacity = requests->capacity ? 2 * requests->capacity : FIRST_CAPACITY;
    Request *larger =
        capacity <= MOST_REQUESTS ? realloc(requests->listed, capacity * sizeof *larger) : NULL;
    if (!larger)
      return;
    requests->listed = larger;
    requests->capacity = capacity;
  }
  requests->listed[requests->count++] = (Request){handle, written, NULL};
}

/* Requests that were complete at once may share a handle. Any of them then stands for another. */
const Request *gpurt_awaitRequest(Requests *requests, intptr_t handle, const void *place) {
  for (size_t i = 0; i < requests->count; i++) {
    Request *each = &requests->listed[i];
    if (each->handle == handle && !each->awaited) {
      each->awaited = place;
      return each;
    }
  }
  return NULL;
}

void gpurt_settleRequests(Requests *requests, size_t handle_bytes) {
  size_t kept = 0;
  for (size_t i = 0; i < requests->count; i++) {
    Request each = requests->listed[i];
    if (!each.awaited || gpurt_handleAt(each.awaited, handle_bytes) == each.handle)
      requests->listed[kept++] = (Request){each.handle, each.written, NULL};
  }
  requests->count = kept;
}

void gpurt_forgetRequests(Requests *requests) {
  free(requests->listed);
  *requests = (Requests){0};
}
