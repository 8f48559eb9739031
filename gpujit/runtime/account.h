/* What the cost model remembers of a region. */
#ifndef GPURT_ACCOUNT_H
#define GPURT_ACCOUNT_H

#include <stdint.h>

/* Times are in nanoseconds. */
typedef struct {
  _Atomic int64_t forgone;  /* for want of a running GPU */
  _Atomic int64_t forecast; /* the gains of the last ledger that it opened */
} Account;

#endif
