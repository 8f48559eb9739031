/* Copies into and out of staging buffers, which leave none of the buffers' lines in a core's own
 * cache. The device has to ask a core for each line that it holds, and that halves its speed. */
#ifndef GPURT_LINES_H
#define GPURT_LINES_H

#include <stddef.h>

/* `buffer` is aligned to 64 bytes. */
void gpurt_fillBuffer(char *buffer, const char *from, size_t bytes);

#endif
