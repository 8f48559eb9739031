/* Tells whose malloc and operator new the program uses. */
#ifndef GPURT_ALLOCATOR_H
#define GPURT_ALLOCATOR_H

#include <stdbool.h>
#include <stdint.h>

/* An executable that takes a library function's address may offer a stub under its name. */
bool gpurt_isStub(const void *function);
/* Whether the executable or library that holds `address` defines the malloc that is in use. */
bool gpurt_isBesideMalloc(const void *address);

/* Whether this operator new or delete is the C++ library's own, whose operator delete calls free. */
bool gpurt_isStandardOperator(const void *function);

/* The size of a heap block that is about to go to `deallocator`, which is free or an operator
 * delete. It is -1 unless that function is known to belong to an allocator that can tell. */
int64_t gpurt_sizeOfBlock(void *block, const void *deallocator);

#endif
