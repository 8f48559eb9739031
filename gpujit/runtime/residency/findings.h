/* The findings of inspectors, which a residence keeps until their indices may have changed. */
#ifndef GPURT_FINDINGS_H
#define GPURT_FINDINGS_H

#include "residency/coherence.h"

typedef struct Memo Memo;

/* Drops from a list each memo whose inspector has read part of a range. */
void gpurt_forgetFindings(Memo **list, Range written);
void gpurt_freeFindings(Memo **list);

#endif
