#include "core/symbols.h"

#include <stdint.h>

const char *gpurt_dynamicStrings(const struct dl_phdr_info *object, const ElfW(Dyn) *dynamic,
                                 size_t *bytes) {
  uintptr_t strings = 0;
  *bytes = 0;
  for (const ElfW(Dyn) *entry = dynamic; entry->d_tag; entry++)
    if (entry->d_tag == DT_STRTAB)
      strings = entry->d_un.d_ptr;
    else if (entry->d_tag == DT_STRSZ)
      *bytes = entry->d_un.d_val;
  /* glibc has added the base already, unless the dynamic section is read-only. */
  return (const char *)(strings < object->dlpi_addr ? strings + object->dlpi_addr : strings);
}
