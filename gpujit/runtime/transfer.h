/* Device arrays, as transfer.c and changes.c share them. */
#ifndef GPURT_TRANSFER_H
#define GPURT_TRANSFER_H

#include "pool.h"

struct PollyGPUDevicePtrT {
  Device *device;
  size_t bytes;
  Block *block; /* null for zero bytes */

  bool watched;
  size_t watch_offset;
  Block *snapshot; /* of the watched range; null for zero bytes */
};

/* gpurt_enter for a call on a range of `memory`, which is checked. */
Device *gpurt_enterRange(const char *entry_point, PollyGPUDevicePtr *memory, long offset,
                         long bytes);

/* Answers null after gpurt_fail. */
Block *gpurt_takeDeviceBlock(Device *device, size_t bytes);

#endif
