/* Stack arrays that the compiler has moved to managed memory.
 *
 * A function that is left by longjmp or an exception releases nothing. Its arrays are released
 * when another call's frame is at the same address, which proves that it is over even where a thread
 * switches between several stacks. */
#include <stdatomic.h>
#include <stdlib.h>

#include "core/caller.h"
#include "core/process.h"
#include "device/thread.h"
#include "managed/managed.h"

enum { ARRAYS_SEARCHED = 64 };

typedef struct StackArray {
  const void *frame;
  uintptr_t number;
  void *memory;
  struct StackArray *next;
} StackArray;

static _Thread_local StackArray *arrays; /* the newest first */
static atomic_uintptr_t last_number;

static void release(const void *frame, uintptr_t mark, size_t limit) {
  for (StackArray **link = &arrays, *array; (array = *link) && array->number > mark && limit;) {
    if (array->frame != frame) {
      link = &array->next;
      limit--;
      continue;
    }
    *link = array->next;
    if (!gpurt_freeShared(array->memory))
      free(array->memory);
    free(array);
  }
}

void *polly_markStack(const void *new_frame) {
  if (new_frame)
    release(new_frame, 0, ARRAYS_SEARCHED);
  return (void *)last_number;
}

void *polly_allocateStack(const void *frame, size_t bytes, size_t alignment) {
  gpurt_trace(__func__);
  PRESERVE_CALLER();
  StackArray *array = malloc(sizeof *array);
  void *memory = gpurt_allocateShared(bytes, alignment);
  if (!array || (!memory && posix_memalign(&memory, alignment < 16 ? 16 : alignment, bytes) != 0)) {
    gpurt_fatal("out of memory for a stack array");
    abort(); /* as an overflowing stack would */
  }
  *array = (StackArray){frame, ++last_number, memory, arrays};
  arrays = array;
  return memory;
}

void polly_releaseStack(const void *frame, void *mark) { release(frame, (uintptr_t)mark, SIZE_MAX); }
