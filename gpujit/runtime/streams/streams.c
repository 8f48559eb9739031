/* The entry points that check work and queue it on a stream, and those for events and gates. */
#include <stdlib.h>
#include <string.h>

#include "alloc/buffer.h"
#include "core/process.h"
#include "device/kernel.h"
#include "device/thread.h"
#include "streams/queue.h"

enum { VALUE_ALIGNMENT = 16, MAX_ARGUMENT_BYTES = 32 << 10 };

struct PollyEventT {
  Mark *latest; /* under LOCK_TIMERS; null until it is recorded */
};

static int noRoom(void) { return gpurt_refuse(POLLY_ERROR_MEMORY, OUT_OF_HOST_MEMORY); }

static bool isForeign(const PollyStream *stream, const Device *device) {
  return device->driver != gpurt_streamDevice(stream)->driver;
}

static PollyBuffer *retained(PollyBuffer *buffer) {
  if (buffer)
    buffer->references++;
  return buffer;
}

static int checkCopy(const PollyStream *stream, const PollySlice *to, const PollySlice *from) {
  int status = gpurt_checkSlice(to);
  if (status || (status = gpurt_checkSlice(from)))
    return status;
  size_t size = gpurt_elementBytes(to->element), bytes = to->count * size;
  if (to->element != from->element)
    return gpurt_refuse(POLLY_ERROR_TYPE, "cannot copy elements of type %c%zu to elements of %c%zu",
                        from->element >> 24, gpurt_elementBytes(from->element), to->element >> 24,
                        size);
  if (to->count != from->count)
    return gpurt_refuse(POLLY_ERROR_VALUE, "cannot copy %zu elements to %zu", from->count, to->count);
  if (to->flags & POLLY_READ_ONLY)
    return gpurt_refuse(POLLY_ERROR_VALUE, "the destination is read-only");
  uintptr_t distance = (uintptr_t)to->start - (uintptr_t)from->start;
  if (distance < bytes || -distance < bytes)
    return gpurt_refuse(POLLY_ERROR_VALUE, "the source and the destination overlap");
  if (isForeign(stream, to->buffer->device) || isForeign(stream, from->buffer->device))
    return gpurt_refuse(POLLY_ERROR_VALUE, "the memory belongs to another driver than the stream");
  return POLLY_SUCCESS;
}

int polly_queueCopy(PollyStream *stream, const PollySlice *to, const PollySlice *from) {
  gpurt_trace(__func__);
  int status = checkCopy(stream, to, from);
  if (status || !to->count)
    return status;
  Step *step = gpurt_newStep(STEP_COPY, 2);
  if (!step)
    return noRoom();
  size_t bytes = step->bytes = to->count * gpurt_elementBytes(to->element);
  step->to = (uintptr_t)to->start;
  step->from = (uintptr_t)from->start;
  step->buffers[0] = retained(to->buffer);
  step->buffers[1] = retained(from->buffer);
  int inward = (to->buffer->memory == POLLY_MEMORY_DEVICE) -
               (from->buffer->memory == POLLY_MEMORY_DEVICE);
  if (!(status = gpurt_queueStep(stream, step)))
    gpurt_countOutsideRegion(&(Figures){.bytes_to_device = inward > 0 ? bytes : 0,
                                        .bytes_to_host = inward < 0 ? bytes : 0});
  return status;
}

static size_t padded(size_t bytes) { return bytes + -bytes % VALUE_ALIGNMENT; }

static void **copyValues(const PollyArgument *arguments, uint32_t count) {
  size_t table_bytes = padded((count + 1) * sizeof(void *)), bytes = table_bytes;
  for (uint32_t i = 0; i < count; i++)
    bytes += padded(arguments[i].bytes);
  void **params = malloc(bytes);
  for (size_t i = 0, at = table_bytes; params && i < count; at += padded(arguments[i++].bytes))
    params[i] = memcpy((char *)params + at, arguments[i].value, arguments[i].bytes);
  return params;
}

int polly_queueKernel(PollyStream *stream, PollyGPUFunction *kernel, const unsigned grid[3],
                      const unsigned block[3], const PollyArgument *arguments, uint32_t count) {
  gpurt_trace(__func__);
  if (!kernel || !kernel->entry || kernel->device != gpurt_streamDevice(stream))
    return gpurt_refuse(POLLY_ERROR_VALUE, "the kernel must come from polly_getKernel, outside a "
                                           "region and on the stream's device");
  for (uint32_t i = 0; i < count; i++)
    if (!arguments[i].value || arguments[i].bytes > MAX_ARGUMENT_BYTES)
      return gpurt_refuse(POLLY_ERROR_VALUE, "argument %u has no value, or is too large", i);
  if (!grid[0] || !grid[1] || !grid[2])
    return POLLY_SUCCESS;
  Step *step = gpurt_newStep(STEP_LAUNCH, count);
  if (!step || !(step->params = copyValues(arguments, count))) {
    free(step);
    return noRoom();
  }
  gpurt_retainByContent(step->kernel = kernel);
  memcpy(step->grid, grid, sizeof step->grid);
  memcpy(step->block, block, sizeof step->block);
  for (uint32_t i = 0; i < count; i++)
    step->buffers[i] = retained(arguments[i].buffer);
  int status = gpurt_queueStep(stream, step);
  if (!status)
    gpurt_countOutsideRegion(&(Figures){.launches = 1});
  return status;
}

static int queueMark(PollyStream *stream, StepKind kind, Mark *mark) {
  Step *step = gpurt_newStep(kind, 0);
  if (!step)
    return noRoom();
  (step->mark = mark)->references++;
  return gpurt_queueStep(stream, step);
}

int polly_createEvent(PollyEvent **event) {
  return (*event = calloc(1, sizeof **event)) ? POLLY_SUCCESS : noRoom();
}

void polly_closeEvent(PollyEvent *event) {
  if (event)
    gpurt_releaseMark(event->latest);
  free(event);
}

/* Each recording is a mark of its own, so that it does not move what earlier waits wait for. */
int polly_recordEvent(PollyStream *stream, PollyEvent *event) {
  gpurt_trace(__func__);
  Mark *mark;
  int status = gpurt_newMark(&mark, gpurt_streamDevice(stream));
  if (status)
    return status;
  if (!(status = queueMark(stream, STEP_RECORD, mark))) {
    gpurt_lock(LOCK_TIMERS);
    Mark *previous = event->latest;
    event->latest = mark;
    gpurt_unlock(LOCK_TIMERS);
    mark = previous;
  }
  gpurt_releaseMark(mark);
  return status;
}

static int takeLatest(PollyEvent *event, Mark **mark) {
  gpurt_lock(LOCK_TIMERS);
  if ((*mark = event->latest))
    (*mark)->references++;
  gpurt_unlock(LOCK_TIMERS);
  if (*mark)
    return POLLY_SUCCESS;
  return gpurt_refuse(POLLY_ERROR_VALUE,
                      "the event has not been recorded, so a wait for it would end at once; to wait "
                      "for a signal that another thread gives later, use a gate (polly_createGate, "
                      "gpujit.Gate)");
}

int polly_queueWaitForEvent(PollyStream *stream, PollyEvent *event) {
  gpurt_trace(__func__);
  Mark *mark;
  int status = takeLatest(event, &mark);
  if (!status)
    status = isForeign(stream, mark->device)
                 ? gpurt_refuse(POLLY_ERROR_VALUE, "the event belongs to another driver")
                 : queueMark(stream, STEP_WAIT, mark);
  gpurt_releaseMark(mark);
  return status;
}

static int await(PollyEvent *event, bool block, bool *passed) {
  Mark *mark;
  int status = takeLatest(event, &mark);
  if (!status)
    status = gpurt_awaitMark(mark, block, passed);
  gpurt_releaseMark(mark);
  return status;
}

int polly_synchronizeEvent(PollyEvent *event) {
  gpurt_trace(__func__);
  return await(event, true, &(bool){false});
}

int polly_queryEvent(PollyEvent *event, int *done) {
  bool passed = false;
  int status = await(event, false, &passed);
  *done = passed;
  return status;
}

int polly_createGate(PollyGate **gate) {
  Mark *mark = NULL;
  int status = gpurt_newMark(&mark, NULL);
  *gate = (PollyGate *)mark;
  return status;
}

int polly_queueWaitForGate(PollyStream *stream, PollyGate *gate) {
  gpurt_trace(__func__);
  return queueMark(stream, STEP_WAIT, (Mark *)gate);
}

void polly_signalGate(PollyGate *gate) {
  gpurt_trace(__func__);
  gpurt_openGate((Mark *)gate);
}

void polly_closeGate(PollyGate *gate) {
  if (gate)
    polly_signalGate(gate);
  gpurt_releaseMark((Mark *)gate);
}
