/* Kernels that are still queued after their regions have ended, and the memory that they use.
 *
 * Only a region that has committed leaves any, so a failure among them ends the program. All work
 * goes to the default stream, in order, so only the host and the pools have to wait for them. */
#ifndef GPURT_BACKLOG_H
#define GPURT_BACKLOG_H

#include "device/device.h"

/* Adds the work that the thread has queued, with its region's scratch memory and timer. */
void gpurt_deferWork(Device *device, PollyRegion *region);
/* Memory that lasts until the work of the thread's region is done. Null, with `why`, if there is none. */
Block *gpurt_takeScratch(MemoryKind kind, size_t bytes, char *why);

/* Waits for the thread's backlog, if it has one. No context need be current. */
void gpurt_awaitBacklog(void);

#endif
