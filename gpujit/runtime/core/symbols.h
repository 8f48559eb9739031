/* The names that a loaded executable or library shares with the dynamic linker. */
#ifndef GPURT_SYMBOLS_H
#define GPURT_SYMBOLS_H

#include <link.h>
#include <stddef.h>

/* Returns the string table of an object's dynamic section, in which a NUL ends each name. */
const char *gpurt_dynamicStrings(const struct dl_phdr_info *object, const ElfW(Dyn) *dynamic,
                                 size_t *bytes);

#endif
