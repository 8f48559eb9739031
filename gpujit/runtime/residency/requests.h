/* The MPI requests that a residence has seen start, and what each may still write.
 *
 * A region may copy the buffer of a pending receive to the device, as part of a larger range. Its
 * kernels cannot write those cells, so no copy back stores to them. But the device's copy is stale,
 * and has to go when the request completes. MPI reuses the handle from then on, so the list holds
 * only for as long as no unseen code runs. */
#ifndef GPURT_REQUESTS_H
#define GPURT_REQUESTS_H

#include "residency/coherence.h"

typedef struct {
  intptr_t handle;
  Range written;
  const void *awaited; /* where the running call has the handle; null if it has not */
} Request;

/* All zero, it has no requests. */
typedef struct {
  Request *listed;
  size_t count, capacity;
  Range starting; /* what the request of the running call will write */
} Requests;

/* A request for which there is no room stays unknown. */
void gpurt_addRequest(Requests *requests, intptr_t handle, Range written);
/* Marks a request as awaited, and returns it. Null if it is unknown. */
const Request *gpurt_awaitRequest(Requests *requests, intptr_t handle, const void *place);
/* Drops the awaited requests whose places no longer hold their handles. */
void gpurt_settleRequests(Requests *requests, size_t handle_bytes);
void gpurt_forgetRequests(Requests *requests);

intptr_t gpurt_handleAt(const void *place, size_t bytes);

#endif
