#include "core/cancellation.h"

#include <link.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/symbols.h"

typedef struct {
  uintptr_t owner;
  unsigned objects_seen;
} Search;

static bool namesCancel(const struct dl_phdr_info *object, const ElfW(Dyn) *entry) {
  static const char name[] = "pthread_cancel";
  size_t bytes;
  const char *strings = gpurt_dynamicStrings(object, entry, &bytes);
  return memmem(strings, bytes, name, sizeof name) != NULL;
}

static int examine(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  Search *search = argument;
  bool matters = search->objects_seen++ == 0; /* the executable comes first */
  const ElfW(Dyn) *dynamic = NULL;
  for (const ElfW(Phdr) *each = object->dlpi_phdr; each < object->dlpi_phdr + object->dlpi_phnum;
       each++) {
    uintptr_t start = object->dlpi_addr + each->p_vaddr;
    matters |= each->p_type == PT_LOAD && search->owner - start < each->p_memsz;
    if (each->p_type == PT_DYNAMIC)
      dynamic = (const void *)start;
  }
  return matters && dynamic && namesCancel(object, dynamic);
}

bool gpurt_mayBeCancelled(const PollyModule *module) {
  static _Thread_local bool is_known, is_main, answer;
  static _Thread_local const void *owner;
  if (!is_known)
    is_main = syscall(SYS_gettid) == getpid();
  if (!is_main && !answer && (!is_known || owner != module->owner))
    answer = dl_iterate_phdr(examine, &(Search){(uintptr_t)module->owner, 0});
  is_known = true;
  owner = module->owner;
  return answer;
}
