/* What the system's table of mappings says about one of a region's arrays. */
#ifndef GPURT_MAPPINGS_H
#define GPURT_MAPPINGS_H

#include <stdbool.h>

#include "GPUJIT.h"

/* Whether all of it can be read, and written too if the region writes it. */
bool gpurt_isMapped(const PollyArray *array);
/* Whether part of it can also be reached at another address. */
bool gpurt_isMappedTwice(const PollyArray *array);

#endif
