/* Host memory that a copy is about to fill, and that the program may not have touched yet. */
#ifndef GPURT_PAGES_H
#define GPURT_PAGES_H

#include "GPUJIT.h"

/* Has the system map the missing pages of a large range, on the thread pool. That is several
 * times faster than a fault for each page. The contents stay as they are. */
void gpurt_populate(void *start, size_t bytes);

/* Remembers which large arrays this thread's region writes; null ends that. */
void gpurt_noteOutputs(const PollyArray *arrays, uint32_t count);
/* Populates what lies in those, before it is copied in. Reading a missing page would map the
 * system's page of zeros, and replacing that later interrupts every thread of the thread pool. */
void gpurt_populateOutputs(const void *start, size_t bytes);

#endif
