#include "alloc/backlog.h"

#include <stdio.h>

#include "alloc/pool.h"
#include "core/hooks.h"
#include "core/process.h"
#include "device/thread.h"
#include "device/timer.h"

/* Past either of these the host waits, so that what it holds back stays small. */
enum { MOST_BLOCKS = 64, MOST_TIMERS = 256 };

static bool holdsMuch(const Backlog *backlog) {
  size_t bytes = 0;
  for (const Block *block = backlog->scratch; block; block = block->next)
    bytes += block->bytes;
  return backlog->scratch_count > MOST_BLOCKS || bytes > backlog->device->total_bytes / 64;
}

void gpurt_deferWork(Device *device, PollyRegion *region) {
  Thread *thread = &gpurt_thread;
  Backlog *backlog = &thread->backlog;
  if (backlog->device != device)
    gpurt_awaitBacklog();
  backlog->device = device;
  backlog->region = region;
  bool has_grown = thread->scratch != NULL;
  for (Block *block; (block = thread->scratch); backlog->scratch_count++) {
    thread->scratch = block->next;
    block->next = backlog->scratch;
    backlog->scratch = block;
  }
  thread->kernels_queued = thread->work_queued = false;
  if (gpurt_deferTimer(device, region) > MOST_TIMERS || (has_grown && holdsMuch(backlog)))
    gpurt_awaitBacklog();
}

/* The backlog is done with its device memory by the time that later work runs. */
static Block *reuse(Backlog *backlog, size_t bytes) {
  for (Block **link = &backlog->scratch, *block; (block = *link); link = &block->next)
    if (block->kind == MEMORY_DEVICE && block->bytes == bytes) {
      *link = block->next;
      backlog->scratch_count--;
      return block;
    }
  return NULL;
}

Block *gpurt_takeScratch(MemoryKind kind, size_t bytes, char *why) {
  Thread *thread = &gpurt_thread;
  Block *block = kind == MEMORY_DEVICE ? reuse(&thread->backlog, bytes) : NULL;
  if (block)
    thread->work_queued = true; /* so that it does not reach the pool before a wait */
  else if (!(block = gpurt_takeBlock(thread->active.device, kind, bytes, why)))
    return NULL;
  block->next = thread->scratch;
  thread->scratch = block;
  return block;
}

/* A region that is running cannot fall back either, since its inputs may be lost. */
static void report(const PollyRegion *region, const char *failure) {
  char message[MESSAGE_BYTES];
  snprintf(message, sizeof message,
           "the offloaded loops in %.200s, or others queued with them, failed after writing the "
           "program's memory: %.1200s",
           region->function, failure);
  gpurt_fatal(message);
  if (gpurt_thread.region) {
    gpurt_thread.committed = true;
    gpurt_fail("%s", failure);
  }
}

void gpurt_closeBacklog(Device *device, const char *failure) {
  Backlog backlog = gpurt_thread.backlog;
  if (backlog.device != device)
    return;
  gpurt_thread.backlog = (Backlog){0};
  gpurt_finishDeferredTimers();
  for (Block *block; (block = backlog.scratch);) {
    backlog.scratch = block->next;
    gpurt_returnBlock(block);
  }
  if (failure)
    report(backlog.region, failure);
}

void gpurt_awaitBacklog(void) {
  Device *device = gpurt_thread.backlog.device;
  if (!device || gpurt_driverLostToFork())
    return;
  char why[MESSAGE_BYTES];
  Activation activation;
  uint64_t queued = device->work_queued;
  bool ran = gpurt_activate(&activation, device, why) &&
             TRY(device->driver, why, cuStreamSynchronize, NULL);
  if (ran)
    device->work_done = queued;
  gpurt_closeBacklog(device, ran ? NULL : why);
  gpurt_deactivate(&activation);
}
