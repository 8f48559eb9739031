/* When to start the GPU, and whether a call may use it yet. docs/cost.md explains the rules. */
#ifndef GPURT_STARTUP_H
#define GPURT_STARTUP_H

#include "GPUJIT.h"
#include "core/account.h"
#include "core/costs.h"

enum { OFFLOAD = -1 }; /* or else a kind of skip */

/* A call that a running GPU would speed up. Times are in nanoseconds. */
typedef struct {
  PollyRegion *region;
  Account *account;
  Basis basis;
  double saving;  /* with its copies paid for */
  double backing; /* what the regions that share its data have gained or forgone */
  bool follows;   /* they have moved to the device already */
  bool has_team;  /* its original loops run on several cores */
} Claim;

/* Times decide until a region whose two sides may differ in their bits is called a second time.
 * From then on counts do, for all regions, since each one's choice moves the others' data. */
Basis gpurt_basis(void);
/* Every call of a region comes here, whatever its guard says. */
void gpurt_noteCall(PollyRegion *region);

/* Whether using the device would first take a slow start. */
bool gpurt_startIsAhead(void);

/* Returns OFFLOAD if the GPU is ready or worth waiting for. Otherwise it may begin to start it. */
int gpurt_admit(const Claim *claim);
/* The region's kernels will be needed if its neighbours move. */
void gpurt_expectKernels(PollyRegion *region, Account *account, Basis basis);
/* Counts alone say that a call saves this much, all its copies considered. */
void gpurt_noteCountedSaving(double saving);

/* The constants for the card, or the defaults until gpurt_learnCard has been called on this basis. */
const Costs *gpurt_cardCosts(Basis basis);
/* After a call has been admitted: opens the device, and returns whether the constants are new. */
bool gpurt_learnCard(Basis basis);

#endif
