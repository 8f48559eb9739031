/* Lets code that was not rewritten free and reallocate managed memory.
 *
 * The C library reallocates the buffer that getline is given, and the C++ library frees what new
 * made. Defining `free` would catch that in an executable, but not in a library that is opened
 * later or in JIT-compiled code. So the addresses that the dynamic linker gave each loaded object
 * for these functions are changed to ours, which pass on every pointer that is not managed. */
#ifndef GPURT_IMPORTS_H
#define GPURT_IMPORTS_H

#include <stdbool.h>

/* Covers the objects loaded so far; cheap unless there are new ones. Answers false where it cannot
 * work: in a static executable, or one that has an allocator of its own. */
bool gpurt_redirectImports(void);
/* Whether that is already known. */
bool gpurt_cannotRedirect(void);

/* An executable that takes a library function's address may offer a stub under its name. */
bool gpurt_isStub(const void *function);
/* Whether the executable or library that holds `address` defines the malloc that is in use. */
bool gpurt_isBesideMalloc(const void *address);

/* Whether this operator new is the C++ library's own, whose operator delete calls free. */
bool gpurt_isStandardNew(const void *operator_new);

#endif
