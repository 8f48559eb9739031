/* Undoing a region whose kernels have met an error exit, so that the original loops can take it. */
#include "GPUJIT.h"
#include "core/stats.h"
#include "device/thread.h"

/* A program that goes on after an error may well meet the next one soon. */
enum { FIRST_PAUSE = 16, MOST_DOUBLINGS = 20 };

void polly_restore(void *start, const void *snapshot, int64_t bytes) {
  Device *device = gpurt_enter(__func__, NULL);
  if (!device)
    return;
  gpurt_noteQueuedWork(device);
  CALL(device, cuMemcpyAsync, (uintptr_t)start, (uintptr_t)snapshot, (size_t)bytes, NULL);
  gpurt_leave();
}

void polly_abandonRegion(void) {
  Thread *thread = &gpurt_thread;
  Device *device = thread->region ? gpurt_enter(__func__, NULL) : NULL;
  if (device)
    gpurt_settle(device);
  if (!device || thread->failed)
    return;
  gpurt_fail("the loops meet an error exit");
  thread->committed = false;
  thread->is_abandoned = true;
  Account *account = gpurt_accountOf(thread->region);
  if (account) {
    uint32_t before = account->abandoned++;
    account->pause = FIRST_PAUSE << (before < MOST_DOUBLINGS ? before : MOST_DOUBLINGS);
  }
}
