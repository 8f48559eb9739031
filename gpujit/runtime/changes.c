/* Copies back only the cells that kernels changed, by comparing with a snapshot on the device. */
#include <stdlib.h>
#include <string.h>

#include "process.h"
#include "thread.h"
#include "transfer.h"

enum {
  CHUNK_BYTES = 2 << 20,
  /* Below this size, pinning the staging buffer would cost more than it saves. */
  PINNING_PAYS_BYTES = 512 << 10,
  GROUP_CELLS = 32
};

void polly_watchRange(PollyGPUDevicePtr *memory, long offset, long bytes) {
  Device *device = gpurt_enterRange(__func__, memory, offset, bytes);
  if (!device)
    return;
  if (memory->snapshot && memory->snapshot->bytes != (size_t)bytes) {
    gpurt_check(device->driver, "cuStreamSynchronize", device->driver->cuStreamSynchronize(NULL));
    gpurt_returnBlock(memory->snapshot);
    memory->snapshot = NULL;
  }
  if (bytes != 0 && !memory->snapshot)
    memory->snapshot = gpurt_takeDeviceBlock(device, bytes);
  memory->watch_offset = offset;
  memory->watched = bytes == 0 || (memory->snapshot &&
                                   CALL(device, cuMemcpyDtoD, gpurt_addressIn(memory->snapshot, 0),
                                        gpurt_addressIn(memory->block, offset), bytes));
  gpurt_leave();
}

/* Inlined for each common cell size, so that comparing or storing a cell is one instruction. */
__attribute__((always_inline)) static inline void
storeChangedCells(char *host, const char *now, const char *before, size_t bytes, size_t cell) {
  size_t at = 0, group = GROUP_CELLS * cell;
  for (; at + group <= bytes; at += group) {
    unsigned changed = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < group; i += cell)
      changed += memcmp(now + at + i, before + at + i, cell) != 0;
    if (changed == GROUP_CELLS)
      memcpy(host + at, now + at, group);
    else if (changed)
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

/* `buffer` holds two chunks. */
static void copyInChunks(PollyGPUDevicePtr *memory, char *host, size_t cell, char *buffer,
                         size_t chunk) {
  Thread *thread = &gpurt_thread;
  uint64_t start = gpurt_nanoseconds();
  size_t bytes = memory->snapshot->bytes, offset = memory->watch_offset;
  char *now = buffer, *before = buffer + chunk;
  for (size_t at = 0; at < bytes; at += chunk) {
    size_t length = bytes - at < chunk ? bytes - at : chunk;
    if (!CALL(memory->device, cuMemcpyDtoH, now, gpurt_addressIn(memory->block, offset + at),
              length) ||
        !CALL(memory->device, cuMemcpyDtoH, before, gpurt_addressIn(memory->snapshot, at), length))
      break;
    thread->committed = true;
    storeChanges(host + offset + at, now, before, length, cell);
    thread->figures.bytes_to_host += length;
  }
  thread->figures.transfer_ns += gpurt_nanoseconds() - start;
}

static void copyChanges(PollyGPUDevicePtr *memory, char *host, size_t cell) {
  size_t bytes = memory->snapshot->bytes;
  if (cell > bytes)
    cell = bytes;
  size_t chunk = cell > CHUNK_BYTES ? cell : CHUNK_BYTES - CHUNK_BYTES % cell;
  if (chunk > bytes)
    chunk = bytes;

  char why[MESSAGE_BYTES];
  Block *pinned = bytes >= PINNING_PAYS_BYTES && chunk <= CHUNK_BYTES
                      ? gpurt_takeBlock(memory->device, MEMORY_STAGING, 2 * CHUNK_BYTES, why)
                      : NULL;
  char *buffer = pinned ? pinned->start : malloc(2 * chunk);
  if (buffer)
    copyInChunks(memory, host, cell, buffer, chunk);
  else
    gpurt_fail(OUT_OF_HOST_MEMORY);
  if (pinned)
    gpurt_returnBlock(pinned);
  else
    free(buffer);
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
