/* Finds an array's changed cells on the device, so that one bit for each crosses the bus in place
 * of the snapshot. */
#ifndef GPURT_MASKS_H
#define GPURT_MASKS_H

#include "transfer/staging.h"

enum { LEAST_MASKED_BYTES = 4 << 20 };

static inline bool gpurt_suitsMask(size_t bytes, size_t cell) {
  return bytes >= LEAST_MASKED_BYTES && (cell == 4 || cell == 8);
}

/* Stores the cells in which `now` differs from `before`. It takes large, aligned ranges of cells of
 * 4 or 8 bytes, and declines all others. */
StagingOutcome gpurt_stageByMask(Device *device, char *host, CUdeviceptr now, CUdeviceptr before,
                                 size_t bytes, size_t cell);
void gpurt_unloadMaskKernel(Device *device);

#endif
