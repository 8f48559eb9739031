/* A copy whose stores go past the caches. The device is slow to read lines that a core holds, and a
 * core is slow to fetch lines that it is only going to overwrite. */
#ifndef GPURT_STREAMING_COPY_H
#define GPURT_STREAMING_COPY_H

#include <stddef.h>

void gpurt_copyUncached(char *to, const char *from, size_t bytes);

#endif
