/* What the system's table of mappings says about one of a region's arrays. */
#ifndef GPURT_MAPPINGS_H
#define GPURT_MAPPINGS_H

#include <stdbool.h>

#include "GPUJIT.h"

/* Whether all of it can be read, and written too if the region writes it. */
bool gpurt_isMapped(const PollyArray *array);
/* Whether part of it can also be reached at another address. */
bool gpurt_isMappedTwice(const PollyArray *array);
/* Gives the ends of a range that holds an address and can all be read, if there is one. */
bool gpurt_readableAround(uintptr_t address, uintptr_t *low, uintptr_t *high);

#endif
