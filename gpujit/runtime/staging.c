#include "staging.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "crew.h"
#include "pool.h"
#include "process.h"
#include "thread.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
  BUFFER_BYTES = 2 << 20,
  LEAST_PIECE_BYTES = 256 << 10,
  LEAST_STAGED_BYTES = 1 << 20,
  PIECES_PER_MEMBER = 4 /* so that filling and draining the pipeline is a small part of the time */
};

typedef struct {
  Block *block;
  CUevent released; /* recorded after the device's last use */
  bool in_use;
  size_t at, bytes; /* the piece that is to be finished, unless `bytes` is 0 */
} Buffer;

/* Belongs to whoever has the crew. */
typedef struct Staging {
  Buffer buffers[MAX_CREW][2];
} Staging;

typedef struct {
  const Transfer *transfer;
  size_t piece_bytes;
  atomic_size_t next;
  atomic_bool failed;
  char why[MESSAGE_BYTES];
} Progress;

static bool equip(Device *device, Buffer *buffer) {
  char why[MESSAGE_BYTES];
  if (!buffer->released &&
      !TRY(device->driver, why, cuEventCreate, &buffer->released, CU_EVENT_DISABLE_TIMING))
    buffer->released = NULL;
  if (buffer->released && !buffer->block)
    buffer->block = gpurt_takeBlock(device, MEMORY_STAGING, BUFFER_BYTES, why);
  return buffer->block != NULL;
}

/* Answers how many members have buffers, or 0 without taking the crew. */
static unsigned takeEquippedCrew(Device *device, size_t pieces) {
  uint64_t start = gpurt_nanoseconds(), startup = gpurt_thread.figures.startup_ns;
  unsigned members = gpurt_takeCrew(pieces < MAX_CREW ? (unsigned)pieces : MAX_CREW, false);
  unsigned ready = 0;
  if (!members)
    return 0;
  if (!device->staging)
    device->staging = calloc(1, sizeof(Staging));
  while (device->staging && ready < members && equip(device, &device->staging->buffers[ready][0]) &&
         equip(device, &device->staging->buffers[ready][1]))
    ready++;
  if (gpurt_thread.figures.startup_ns != startup)
    gpurt_thread.figures.startup_ns = startup + gpurt_nanoseconds() - start;
  if (!ready)
    gpurt_releaseCrew();
  return ready;
}

static bool reclaim(const Transfer *transfer, Buffer *buffer, char *why) {
  if (buffer->in_use && !TRY(transfer->device->driver, why, cuEventSynchronize, buffer->released))
    return false;
  buffer->in_use = false;
  if (buffer->bytes)
    transfer->finish(transfer, buffer->block->start, buffer->at, buffer->bytes);
  buffer->bytes = 0;
  return true;
}

static bool work(Progress *progress, Buffer buffers[2], char *why) {
  const Transfer *transfer = progress->transfer;
  size_t piece = progress->piece_bytes;
  int turn = 0;
  for (; !progress->failed && progress->next < transfer->bytes; turn ^= 1) {
    Buffer *buffer = &buffers[turn];
    if (!reclaim(transfer, buffer, why))
      return false;
    size_t at = atomic_fetch_add(&progress->next, piece);
    if (at >= transfer->bytes)
      break;
    size_t bytes = transfer->bytes - at < piece ? transfer->bytes - at : piece;
    if (!transfer->start(transfer, buffer->block->start, at, bytes, why) ||
        !TRY(transfer->device->driver, why, cuEventRecord, buffer->released, NULL))
      return false;
    *buffer = (Buffer){buffer->block, buffer->released, true, at, transfer->finish ? bytes : 0};
  }
  return !transfer->finish ||
         (reclaim(transfer, &buffers[turn], why) && reclaim(transfer, &buffers[!turn], why));
}

static void takePart(void *argument, unsigned member) {
  Progress *progress = argument;
  Device *device = progress->transfer->device;
  Buffer *buffers = device->staging->buffers[member];
  char why[MESSAGE_BYTES];
  Activation activation;
  if (!gpurt_activate(&activation, device, why) || !work(progress, buffers, why)) {
    /* A copy may have been queued without its event, and must not outlast the transfer. */
    if (activation.device)
      device->driver->cuStreamSynchronize(NULL);
    buffers[0].bytes = buffers[1].bytes = 0;
    if (!atomic_exchange(&progress->failed, true))
      strcpy(progress->why, why);
  }
  gpurt_deactivate(&activation);
}

StagingOutcome gpurt_stage(const Transfer *transfer) {
  size_t largest = BUFFER_BYTES / (8 + transfer->extra) * 8;
  if (transfer->bytes < LEAST_STAGED_BYTES || transfer->granule > LEAST_PIECE_BYTES)
    return STAGING_DECLINED;
  unsigned members = takeEquippedCrew(transfer->device, transfer->bytes / LEAST_PIECE_BYTES);
  if (!members)
    return STAGING_DECLINED;
  size_t piece = transfer->bytes / (members * PIECES_PER_MEMBER);
  piece = piece < LEAST_PIECE_BYTES ? LEAST_PIECE_BYTES : piece < largest ? piece : largest;
  Progress progress = {.transfer = transfer, .piece_bytes = piece - piece % transfer->granule};
  gpurt_runCrew(members, takePart, &progress);
  gpurt_releaseCrew();
  if (progress.failed)
    gpurt_fail("%s", progress.why);
  return progress.failed ? STAGING_FAILED : STAGING_DONE;
}

void gpurt_releaseStaging(Device *device) {
  if (!gpurt_takeCrew(1, false))
    return;
  char why[MESSAGE_BYTES];
  Activation activation = {0};
  if (device->staging && gpurt_activate(&activation, device, why) &&
      TRY(device->driver, why, cuStreamSynchronize, NULL)) {
    for (int i = 0; i < 2 * MAX_CREW; i++) {
      Buffer *buffer = &device->staging->buffers[i / 2][i % 2];
      if (buffer->released)
        device->driver->cuEventDestroy(buffer->released);
      gpurt_returnBlock(buffer->block);
    }
    free(device->staging);
    device->staging = NULL;
  }
  gpurt_deactivate(&activation);
  gpurt_releaseCrew();
}

typedef struct {
  Transfer transfer;
  char *host;
  CUdeviceptr address;
} Copy;

static bool startIn(const Transfer *transfer, char *buffer, size_t at, size_t bytes, char *why) {
  const Copy *copy = (const Copy *)transfer;
  memcpy(buffer, copy->host + at, bytes);
  return TRY(transfer->device->driver, why, cuMemcpyHtoDAsync, copy->address + at, buffer, bytes,
             NULL);
}

/* One call maps a piece of new memory several times faster than a fault for each page does. */
static void populate(char *start, size_t bytes) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), skew = (uintptr_t)start % page;
  unsigned char resident = 1;
  mincore(start - skew + bytes / 2 / page * page, 1, &resident);
  if (!(resident & 1))
    madvise(start - skew, bytes + skew, MADV_POPULATE_WRITE);
}

static bool startOut(const Transfer *transfer, char *buffer, size_t at, size_t bytes, char *why) {
  const Copy *copy = (const Copy *)transfer;
  return TRY(transfer->device->driver, why, cuMemcpyDtoHAsync, buffer, copy->address + at, bytes,
             NULL);
}

static void finishOut(const Transfer *transfer, const char *buffer, size_t at, size_t bytes) {
  const Copy *copy = (const Copy *)transfer;
  populate(copy->host + at, bytes);
  memcpy(copy->host + at, buffer, bytes);
}

/* Whether the driver knows all of the range, and so copies it at full speed itself. */
static bool isDriverMemory(Device *device, const void *host, size_t bytes) {
  unsigned type = 0;
  CUdeviceptr start = 0, address = (uintptr_t)host;
  size_t size = 0;
  int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                      CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void *values[] = {&type, &start, &size};
  if (device->driver->cuPointerGetAttributes(3, attributes, values, address) != CUDA_SUCCESS)
    return true;
  return type == CU_MEMORYTYPE_DEVICE || (type && address + bytes <= start + size);
}

static StagingOutcome stageCopy(const Copy *copy) {
  const Transfer *transfer = &copy->transfer;
  return transfer->bytes < LEAST_STAGED_BYTES ||
                 isDriverMemory(transfer->device, copy->host, transfer->bytes)
             ? STAGING_DECLINED
             : gpurt_stage(transfer);
}

bool gpurt_copyIn(Device *device, CUdeviceptr to, const void *host, size_t bytes) {
  StagingOutcome outcome =
      stageCopy(&(Copy){{device, bytes, 4096, 0, startIn, NULL}, (char *)host, to});
  bool copied = outcome == STAGING_DECLINED ? CALL(device, cuMemcpyHtoD, to, host, bytes)
                                            : outcome == STAGING_DONE;
  gpurt_noteQueuedWork(device);
  return copied;
}

bool gpurt_copyOut(Device *device, void *host, CUdeviceptr from, size_t bytes) {
  StagingOutcome outcome =
      stageCopy(&(Copy){{device, bytes, 4096, 0, startOut, finishOut}, host, from});
  return outcome == STAGING_DECLINED ? CALL(device, cuMemcpyDtoH, host, from, bytes)
                                     : outcome == STAGING_DONE;
}
