/* Device arrays that belong to another library, and that kernels use in place. */
#include "device/thread.h"
#include "private.h"
#include "region/arrays.h"

#define LEGACY_STREAM ((void *)1)

static bool borrow(Device *device, const PollyBorrowed *array, void **finished) {
  if (!gpurt_checkArrays(device, true, &(PollyArray){array->start, array->bytes, 0}, 1))
    return false;
  /* Kernels go to the legacy default stream, so they already follow what is queued there. */
  if (!array->stream || array->stream == LEGACY_STREAM || array->stream == *finished)
    return true;
  *finished = array->stream;
  return CALL(device, cuStreamSynchronize, array->stream);
}

int polly_privateBorrowArrays(const PollyBorrowed *arrays, size_t count) {
  Device *device = gpurt_enter("a call with device arrays", NULL);
  if (!device)
    return 0;
  void *finished = NULL;
  size_t done = 0;
  while (done < count && borrow(device, &arrays[done], &finished))
    done++;
  gpurt_leave();
  return done == count;
}
