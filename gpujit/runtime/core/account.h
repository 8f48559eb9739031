/* What the cost model remembers of a region. Times are in nanoseconds. */
#ifndef GPURT_ACCOUNT_H
#define GPURT_ACCOUNT_H

#include <stdbool.h>
#include <stdint.h>

#include "GPUJIT.h"

/* What a decision may depend on. The two keep separate books, so that no measured time can reach a
 * decision that has to be the same in every run. */
typedef enum { BY_TIMES, BY_COUNTS, BASES } Basis;

typedef struct {
  _Atomic int64_t forgone;  /* for want of a running GPU */
  _Atomic int64_t forecast; /* the gains of the last ledger that it opened */
  _Atomic int subsidies;    /* offloads in a row whose copies in were paid for by other regions */
  _Atomic bool is_repeated; /* a call has been weighed before */
  _Atomic bool has_moved;   /* a call has been offloaded, so its kernels are loaded */
} Tally;

/* How one side's measured times compare with its estimates. */
typedef struct {
  _Atomic float least_ratio;
  _Atomic uint32_t samples, calls;
} Correction;

/* Calls of one region whose estimates are within a factor of four. */
typedef struct {
  Correction cpu, gpu;
  _Atomic int64_t untried; /* the CPU's time since the GPU last had a call */
} SizeClass;

enum { MOST_LASTING_KEY_WORDS = 48 };

/* What the inspector found when it last ran. A thread that reads it without setting `is_busy` may
 * get a mixture, which is still good for a guess. */
typedef struct {
  _Atomic uint64_t key; /* a hash of the values that it was given, or 0 */
  _Atomic int64_t findings[POLLY_MOST_FINDINGS];
  _Atomic bool was_of_use; /* a later call has done without the inspector */
  _Atomic uint32_t unused; /* the inspections since any call last did without one */
  _Atomic int64_t wasted;  /* the last call's inspection in nanoseconds, if it was for nothing */
  _Atomic int64_t last_on_cpu; /* the estimate for the last call in a forecast, or 0 */
  _Atomic bool is_busy;
  bool is_lasting; /* the inspector has read no memory, so the findings follow from `words` alone */
  const PollyRegion *region; /* and from this, as it was after so many `loads` */
  uint64_t loads;
  int64_t words[MOST_LASTING_KEY_WORDS];
} Guess;

enum { SIZE_CLASSES = 12 };

typedef struct {
  Tally tallies[BASES];
  SizeClass sizes[SIZE_CLASSES];
  Guess guess;
  _Atomic uint64_t loads; /* regions with the same place in the source share an account */
  _Atomic uint32_t abandoned; /* how many calls have met an error exit */
  _Atomic int32_t pause;      /* how many more stay on the CPU because of the last */
  _Atomic bool was_called;
  _Atomic uint64_t request; /* for its kernels to be loaded in the background, or 0 */
} Account;

/* Small enough that sums of very many do not overflow. */
static inline int64_t gpurt_wholeTime(double nanoseconds) {
  return nanoseconds >= 1e13 ? (int64_t)1e13 : nanoseconds > 0 ? (int64_t)nanoseconds : 0;
}

static inline double gpurt_larger(double a, double b) { return a > b ? a : b; }

static inline double gpurt_smaller(double a, double b) { return a < b ? a : b; }

#endif
