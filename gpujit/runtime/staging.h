/* Large copies to and from pageable memory. The driver takes those through one pinned buffer on one
 * thread. Here each member of the crew has two, and works on one while the device has the other. */
#ifndef GPURT_STAGING_H
#define GPURT_STAGING_H

#include "device.h"

/* A transfer, cut into pieces. The callbacks run on any thread, with the context current, and queue
 * their copies on the default stream. */
typedef struct Transfer {
  Device *device;
  size_t bytes;
  size_t granule; /* a piece is a multiple of this many bytes, */
  size_t extra;   /* and needs as many eighths of its size again in the buffer */
  /* Starts on a piece, once the device is done with the buffer. */
  bool (*start)(const struct Transfer *, char *buffer, size_t at, size_t bytes, char *why);
  /* Finishes a piece, once the copies that `start` queued are done. Without this step, the
   * transfer does not wait for them. */
  void (*finish)(const struct Transfer *, const char *buffer, size_t at, size_t bytes);
} Transfer;

typedef enum {
  STAGING_DONE,
  STAGING_DECLINED, /* too small to pay, or there are no buffers: nothing was done */
  STAGING_FAILED    /* after gpurt_fail */
} StagingOutcome;

StagingOutcome gpurt_stage(const Transfer *transfer);

/* Both answer false after gpurt_fail. A copy to the device returns once `host` has been read. */
bool gpurt_copyIn(Device *device, CUdeviceptr to, const void *host, size_t bytes);
bool gpurt_copyOut(Device *device, void *host, CUdeviceptr from, size_t bytes);

/* Gives the device's buffers back to its pool. */
void gpurt_releaseStaging(Device *device);

#endif
