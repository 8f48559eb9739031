/* The cost model's accounts. docs/cost.md explains the model. */
#ifndef GPURT_PAYOFF_H
#define GPURT_PAYOFF_H

#include "GPUJIT.h"
#include "core/account.h"

/* In nanoseconds, for a stretch of regions during which the host leaves the arrays alone. */
typedef struct {
  PollyRegion *opener; /* the first that a GPU would speed up; null until there is one */
  double gains;        /* what its regions gained, or would have, without any copies */
  double recent;       /* the part of that which may still justify the host's questions */
  double funds;        /* what may still be spent on copies */
  double losses;       /* by small regions that followed the data, since the last gain */
} Ledger;

/* The stretch is over. The next that starts at the same region is expected to be like it. */
void gpurt_closeLedger(Ledger *ledger, Basis basis);
void gpurt_chargeHostAccess(Ledger *ledger, double bytes);
/* Whether the stretch is worth one more of the host's calls to the runtime. */
bool gpurt_affordsQuestion(Ledger *ledger);

#endif
