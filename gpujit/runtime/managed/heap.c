/* The C library's allocation functions, on managed memory. Where no driver provides, ordinary
 * memory does, and regions that use it run on the CPU. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "alloc/slabs.h"
#include "core/allocator.h"
#include "core/process.h"
#include "managed/imports.h"
#include "managed/managed.h"

static bool isPowerOfTwo(size_t value) { return value && !(value & (value - 1)); }

/* Any library may come to free the memory, so none is handed out unless all of them can. */
static void *allocate(size_t bytes, size_t alignment) {
  void *pointer = gpurt_cannotRedirect() ? NULL : gpurt_allocateShared(bytes, alignment);
  if (!pointer || gpurt_redirectImports())
    return pointer;
  gpurt_debug("   using ordinary memory: calls of free cannot be redirected");
  gpurt_freeShared(pointer);
  return NULL;
}

void *polly_mallocManaged(size_t bytes) {
  gpurt_trace(__func__);
  void *pointer = allocate(bytes, CELL_ALIGNMENT);
  return pointer ? pointer : malloc(bytes ? bytes : 1);
}

void polly_freeManaged(void *pointer) {
  gpurt_trace(__func__);
  if (!gpurt_freeShared(pointer))
    free(pointer);
}

static size_t product(size_t count, size_t size) {
  size_t bytes;
  return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

void *polly_callocManaged(size_t count, size_t size) {
  gpurt_trace(__func__);
  void *pointer = allocate(product(count, size), CELL_ALIGNMENT);
  return pointer ? memset(pointer, 0, count * size) : calloc(count, size);
}

void *polly_reallocManaged(void *pointer, size_t bytes) {
  gpurt_trace(__func__);
  if (pointer && bytes == 0) {
    polly_freeManaged(pointer);
    return NULL;
  }
  size_t had = gpurt_sharedBytes(pointer);
  if (bytes <= had && bytes > had / 4)
    return pointer;
  /* Room to spare keeps an array that grows in small steps from being copied at each. */
  size_t wanted = bytes > had && bytes - had < had / 4 ? had + had / 4 : bytes;
  void *moved = allocate(wanted, CELL_ALIGNMENT);
  if (!moved && !had)
    return realloc(pointer, bytes);
  if (!moved && !(moved = malloc(bytes)))
    return NULL;
  if (pointer) {
    had = had ? had : malloc_usable_size(pointer);
    memcpy(moved, pointer, had < bytes ? had : bytes);
    polly_freeManaged(pointer);
  }
  return moved;
}

void *polly_reallocarrayManaged(void *pointer, size_t count, size_t size) {
  return polly_reallocManaged(pointer, product(count, size));
}

void *polly_memalignManaged(size_t alignment, size_t bytes) {
  gpurt_trace(__func__);
  void *pointer = isPowerOfTwo(alignment) ? allocate(bytes, alignment) : NULL;
  return pointer ? pointer : aligned_alloc(alignment, bytes);
}

int polly_posixMemalignManaged(void **result, size_t alignment, size_t bytes) {
  gpurt_trace(__func__);
  if (!isPowerOfTwo(alignment) || alignment < sizeof(void *))
    return EINVAL;
  void *pointer = allocate(bytes, alignment);
  if (!pointer)
    return posix_memalign(result, alignment, bytes);
  *result = pointer;
  return 0;
}

size_t polly_usableSizeManaged(void *pointer) {
  size_t bytes = gpurt_sharedBytes(pointer);
  return bytes ? bytes : malloc_usable_size(pointer);
}

void *polly_newManaged(size_t bytes, size_t alignment, const void *operator_new) {
  gpurt_trace(__func__);
  return isPowerOfTwo(alignment) && gpurt_isStandardOperator(operator_new) ? allocate(bytes, alignment)
                                                                      : NULL;
}
