/* Copies back only the cells that kernels changed, by comparing with a snapshot on the device. */
#include <stdlib.h>
#include <string.h>

#include "core/process.h"
#include "core/transfer_log.h"
#include "device/thread.h"
#include "transfer/masks.h"
#include "transfer/staging.h"
#include "transfer/transfer.h"

enum { CHUNK_BYTES = 1 << 20, GROUP_CELLS = 32 };

void polly_watchRange(PollyGPUDevicePtr *memory, long offset, long bytes) {
  Device *device = gpurt_enterRange(__func__, memory, offset, bytes);
  if (!device)
    return;
  if (memory->snapshot && memory->snapshot->bytes != (size_t)bytes) {
    gpurt_settle(device);
    gpurt_returnBlock(memory->snapshot);
    memory->snapshot = NULL;
  }
  if (bytes != 0 && !memory->snapshot)
    memory->snapshot = gpurt_takeDeviceBlock(device, bytes);
  memory->watch_offset = offset;
  memory->watched = bytes == 0 || (memory->snapshot &&
                                   CALL(device, cuMemcpyDtoD, gpurt_addressIn(memory->snapshot, 0),
                                        gpurt_addressIn(memory->block, offset), bytes));
  gpurt_noteQueuedWork(device);
  gpurt_leave();
}

/* Inlined for each common cell size, so that comparing or storing a cell is one instruction. */
__attribute__((always_inline)) static inline void
storeChangedCells(char *host, const char *now, const char *before, size_t bytes, size_t cell) {
  size_t at = 0, group = GROUP_CELLS * cell;
  for (; at + group <= bytes; at += group) {
    if (memcmp(now + at, before + at, group) == 0)
      continue;
#pragma GCC unroll 8
    for (size_t i = at; i < at + group; i += cell)
      if (memcmp(now + i, before + i, cell) != 0)
        memcpy(host + i, now + i, cell);
  }
  for (; at < bytes; at += cell) {
    size_t length = bytes - at < cell ? bytes - at : cell;
    if (memcmp(now + at, before + at, length) != 0)
      memcpy(host + at, now + at, length);
  }
}

static void storeChanges(char *host, const char *now, const char *before, size_t bytes,
                         size_t cell) {
  if (cell == 8)
    storeChangedCells(host, now, before, bytes, 8);
  else if (cell == 4)
    storeChangedCells(host, now, before, bytes, 4);
  else if (cell == 2)
    storeChangedCells(host, now, before, bytes, 2);
  else if (cell == 1)
    storeChangedCells(host, now, before, bytes, 1);
  else
    storeChangedCells(host, now, before, bytes, cell);
}

typedef struct {
  Transfer transfer;
  char *host;
  CUdeviceptr now, before;
  size_t cell;
} Changes;

static bool fetchBoth(const Transfer *transfer, const Piece *piece, char *why) {
  const Changes *changes = (const Changes *)transfer;
  const Driver *driver = transfer->device->driver;
  char *buffer = piece->buffer;
  size_t at = piece->at, bytes = piece->bytes;
  return TRY(driver, why, cuMemcpyDtoHAsync, buffer, changes->now + at, bytes, NULL) &&
         TRY(driver, why, cuMemcpyDtoHAsync, buffer + bytes, changes->before + at, bytes, NULL);
}

static void compareAndStore(const Transfer *transfer, const Piece *piece, size_t skip,
                            size_t bytes) {
  const Changes *changes = (const Changes *)transfer;
  const char *now = piece->buffer + skip;
  storeChanges(changes->host + piece->at + skip, now, now + piece->bytes, bytes, changes->cell);
}

/* Both versions of a few cells come with one wait, where copies to pageable memory take one each. */
static StagingOutcome fetchSmall(const Changes *changes) {
  const Transfer *transfer = &changes->transfer;
  Device *device = transfer->device;
  char why[MESSAGE_BYTES];
  Block *block = gpurt_takeBlock(device, MEMORY_STAGING, 2 * transfer->bytes, why);
  if (!block)
    return STAGING_DECLINED;
  Piece piece = {block->start, 0, transfer->bytes};
  bool queued = fetchBoth(transfer, &piece, why) || gpurt_fail("%s", why);
  bool fetched = CALL(device, cuStreamSynchronize, NULL) && queued;
  gpurt_thread.committed |= fetched;
  if (fetched)
    compareAndStore(transfer, &piece, 0, piece.bytes);
  gpurt_returnBlock(block);
  return fetched ? STAGING_DONE : STAGING_FAILED;
}

static StagingOutcome stage(const Changes *changes) {
  const Transfer *transfer = &changes->transfer;
  StagingOutcome outcome = gpurt_stageByMask(transfer->device, changes->host, changes->now,
                                             changes->before, transfer->bytes, changes->cell);
  return outcome == STAGING_DECLINED ? gpurt_stage(transfer) : outcome;
}

static bool copyUnstaged(const Changes *changes) {
  Device *device = changes->transfer.device;
  size_t bytes = changes->transfer.bytes, cell = changes->cell;
  size_t chunk = cell > CHUNK_BYTES ? cell : CHUNK_BYTES - CHUNK_BYTES % cell;
  char *buffer = malloc(2 * (chunk < bytes ? chunk : bytes));
  bool copied = buffer || gpurt_fail(OUT_OF_HOST_MEMORY);
  for (size_t at = 0; copied && at < bytes; at += chunk) {
    size_t length = bytes - at < chunk ? bytes - at : chunk;
    copied = CALL(device, cuMemcpyDtoH, buffer, changes->now + at, length) &&
             CALL(device, cuMemcpyDtoH, buffer + length, changes->before + at, length);
    if (copied) {
      gpurt_thread.committed = true;
      compareAndStore(&changes->transfer, &(Piece){buffer, at, length}, 0, length);
    }
  }
  free(buffer);
  return copied;
}

bool gpurt_copyChanges(Device *device, char *host, CUdeviceptr now, CUdeviceptr before,
                       size_t bytes, size_t cell) {
  if (cell > bytes)
    cell = bytes;
  Changes changes = {{device, bytes, GROUP_CELLS * cell, 8, fetchBoth, compareAndStore, false},
                     host, now, before, cell};
  bool is_small = bytes <= SMALL_COPY_BYTES;
  StagingOutcome outcome = is_small ? fetchSmall(&changes) : stage(&changes);
  gpurt_thread.committed |= !is_small && outcome != STAGING_DECLINED;
  return outcome == STAGING_DECLINED ? copyUnstaged(&changes) : outcome == STAGING_DONE;
}

static void copyChanges(PollyGPUDevicePtr *memory, char *host, size_t cell) {
  size_t bytes = memory->snapshot->bytes, offset = memory->watch_offset;
  Figures *figures = &gpurt_thread.figures;
  uint64_t start = gpurt_busyNanoseconds();
  if (gpurt_copyChanges(memory->device, host + offset, gpurt_addressIn(memory->block, offset),
                        gpurt_addressIn(memory->snapshot, 0), bytes, cell))
    figures->bytes_to_host += bytes;
  figures->transfer_ns += gpurt_busyNanoseconds() - start;
  gpurt_logCopyOut(MEASURED, (uintptr_t)host + offset, (uintptr_t)host + offset + bytes);
}

void polly_copyChangesToHost(PollyGPUDevicePtr *memory, void *host, long cell_bytes) {
  Device *device = gpurt_enterRange(__func__, memory, 0, 0);
  if (!device)
    return;
  if (!memory->watched)
    gpurt_fail("%s: no range is watched", __func__);
  else if (cell_bytes <= 0)
    gpurt_fail("%s: the cell size is not positive", __func__);
  else if (memory->snapshot && gpurt_waitForKernels(device))
    copyChanges(memory, host, (size_t)cell_bytes);
  gpurt_leave();
}
