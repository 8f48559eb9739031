/* Allocating and registering memory for streams, and slices of it. */
#include "alloc/buffer.h"

#include <stdlib.h>

#include "core/process.h"
#include "device/thread.h"

static int newBuffer(PollyBuffer **result, int ordinal, uint32_t element, size_t count,
                     uint32_t flags) {
  size_t bytes;
  if (!gpurt_elementBytes(element))
    return gpurt_refuse(POLLY_ERROR_TYPE, "the element type has no size");
  if (__builtin_mul_overflow(count, gpurt_elementBytes(element), &bytes))
    return gpurt_refuse(POLLY_ERROR_MEMORY, "%zu elements are too many", count);
  char why[MESSAGE_BYTES];
  Device *device = gpurt_numberedDevice(ordinal, why);
  if (!device)
    return gpurt_refuse(POLLY_ERROR_DEVICE, "%s", why);
  if (!(*result = malloc(sizeof **result)))
    return gpurt_refuse(POLLY_ERROR_MEMORY, OUT_OF_HOST_MEMORY);
  **result = (PollyBuffer){.references = 1,
                           .device = device,
                           .memory = POLLY_MEMORY_PINNED,
                           .bytes = bytes,
                           .element = element,
                           .flags = flags & POLLY_READ_ONLY};
  return POLLY_SUCCESS;
}

static int present(PollySlice *whole, PollyBuffer *buffer) {
  *whole = (PollySlice){buffer, buffer->start, buffer->bytes / gpurt_elementBytes(buffer->element),
                        buffer->element, buffer->flags};
  return POLLY_SUCCESS;
}

static Block *takeElsewhere(const PollyBuffer *buffer, MemoryKind kind) {
  char why[MESSAGE_BYTES];
  int count = 0;
  Block *block = NULL;
  buffer->device->driver->cuDeviceGetCount(&count);
  for (int step = 1; step < count && !block; step++) {
    Device *other = gpurt_numberedDevice((buffer->device->ordinal + step) % count, why);
    block = other ? gpurt_takeBlock(other, kind, buffer->bytes, why) : NULL;
  }
  return block;
}

int polly_allocateBuffer(PollySlice *whole, int device, int memory, uint32_t element, size_t count,
                         uint32_t flags) {
  gpurt_trace(__func__);
  char why[MESSAGE_BYTES];
  MemoryKind kind;
  PollyBuffer *buffer = NULL;
  int status = gpurt_kindOf(memory, NULL, &kind);
  if (status || (status = newBuffer(&buffer, device, element, count, flags)))
    return status;
  gpurt_kindOf(memory, buffer->device, &kind);
  buffer->memory = memory;
  if (buffer->bytes) {
    Block *block = gpurt_takeBlock(buffer->device, kind, buffer->bytes, why);
    if (!block && !(flags & POLLY_ANY_DEVICE && (block = takeElsewhere(buffer, kind)))) {
      status = gpurt_refuse(POLLY_ERROR_MEMORY, "cannot allocate %zu bytes: %s", buffer->bytes, why);
      free(buffer);
      return status;
    }
    buffer->block = block;
    buffer->device = block->device;
    buffer->start = block->start;
  }
  return present(whole, buffer);
}

/* Only some devices take read-only pages, so that is asked for only when it is needed. */
static CUresult pin(const PollyBuffer *buffer) {
  const Driver *driver = buffer->device->driver;
  unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
  CUresult result = driver->cuMemHostRegister(buffer->start, buffer->bytes, flags);
  if (result && result != CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED && buffer->flags)
    result = driver->cuMemHostRegister(buffer->start, buffer->bytes,
                                       flags | CU_MEMHOSTREGISTER_READ_ONLY);
  return result;
}

int polly_registerBuffer(PollySlice *whole, void *host, uint32_t element, size_t count,
                         uint32_t flags, void (*released)(void *), void *argument) {
  gpurt_trace(__func__);
  PollyBuffer *buffer = NULL;
  int status = newBuffer(&buffer, POLLY_SELECTED_DEVICE, element, count, flags);
  if (status)
    return status;
  buffer->start = host;
  buffer->is_registered = true;
  buffer->released = released;
  buffer->argument = argument;
  char why[MESSAGE_BYTES];
  Activation activation = {0};
  bool pinned = !buffer->bytes ||
                (gpurt_activate(&activation, buffer->device, why) &&
                 gpurt_succeeded(buffer->device->driver, "cuMemHostRegister", pin(buffer), why));
  gpurt_deactivate(&activation);
  if (pinned) {
    buffer->device->dependants++;
    return present(whole, buffer);
  }
  free(buffer);
  return gpurt_refuse(POLLY_ERROR_DEVICE, "cannot register the memory: %s", why);
}

void polly_releaseBuffer(PollyBuffer *buffer) {
  if (!buffer || --buffer->references)
    return;
  gpurt_settleQuietly(buffer->device);
  if (buffer->block) {
    gpurt_returnBlock(buffer->block);
  } else if (buffer->is_registered) {
    char why[MESSAGE_BYTES];
    Activation activation;
    if (buffer->bytes && gpurt_activate(&activation, buffer->device, why)) {
      buffer->device->driver->cuMemHostUnregister(buffer->start);
      gpurt_deactivate(&activation);
    }
    buffer->device->dependants--;
  }
  if (buffer->released)
    buffer->released(buffer->argument);
  free(buffer);
}

int polly_bufferDevice(const PollyBuffer *buffer) { return buffer->device->ordinal; }

int gpurt_checkSlice(const PollySlice *slice) {
  const PollyBuffer *buffer = slice->buffer;
  if (!buffer)
    return gpurt_refuse(POLLY_ERROR_VALUE, "the slice has no buffer");
  if (slice->element != buffer->element)
    return gpurt_refuse(POLLY_ERROR_TYPE, "the slice's element type is not its buffer's");
  size_t size = gpurt_elementBytes(slice->element);
  size_t offset = (uintptr_t)slice->start - (uintptr_t)buffer->start;
  if (offset > buffer->bytes || offset % size || slice->count > (buffer->bytes - offset) / size)
    return gpurt_refuse(POLLY_ERROR_VALUE, "the slice does not lie in its buffer");
  if (buffer->flags & ~slice->flags)
    return gpurt_refuse(POLLY_ERROR_VALUE, "the slice is writable, and its buffer is read-only");
  return POLLY_SUCCESS;
}

int polly_slice(PollySlice *part, const PollySlice *whole, size_t first, size_t count,
                uint32_t flags) {
  int status = gpurt_checkSlice(whole);
  if (status)
    return status;
  if (first > whole->count || count > whole->count - first)
    return gpurt_refuse(POLLY_ERROR_VALUE, "%zu elements from %zu on lie outside the %zu there are",
                        count, first, whole->count);
  uintptr_t start = (uintptr_t)whole->start + first * gpurt_elementBytes(whole->element);
  *part = (PollySlice){whole->buffer, (void *)start, count, whole->element,
                       whole->flags | (flags & POLLY_READ_ONLY)};
  return POLLY_SUCCESS;
}
