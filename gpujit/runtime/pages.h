/* Host memory that a copy is about to fill, and that the program may not have touched yet. */
#ifndef GPURT_PAGES_H
#define GPURT_PAGES_H

#include <stddef.h>

/* Has the system map the missing pages of a large range, on the crew's threads. That is several
 * times faster than a fault for each page. The contents stay as they are. */
void gpurt_populate(void *start, size_t bytes);

#endif
