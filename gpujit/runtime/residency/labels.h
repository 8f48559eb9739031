/* The classes of the arrays that a residence has seen, as polly_labelInResidence gives them. */
#ifndef GPURT_LABELS_H
#define GPURT_LABELS_H

#include "residency/coherence.h"

typedef struct {
  Range range;
  uint64_t labels;
  bool is_fresh; /* labelled since the host last wrote all of it */
} Labelled;

/* All zero, it has no ranges. */
typedef struct {
  Labelled *ranges;
  size_t count, capacity;
  bool is_incomplete; /* for want of memory */
} Labels;

/* Comes before the residence that holds them is freed. */
void gpurt_freeLabels(Labels *labels);

#endif
