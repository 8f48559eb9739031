/* Which line of the host made which array cross the bus. Only an observed process keeps this log,
 * and in any other these functions do nothing.
 *
 * A copy to the host is put down to the line that asked for the data. A copy to the device is put
 * down to the line that made the device's copy stale, or to its region if there was no such line.
 * A line is known by the call stack of its announcement. Ranges are [start, end). */
#ifndef GPURT_TRANSFER_LOG_H
#define GPURT_TRANSFER_LOG_H

#include "GPUJIT.h"
#include "core/json.h"

/* The copies that were made, and those that residency/forecast.h expects. */
typedef enum { MEASURED, FORECAST, BOOKS } Book;

/* From now on this region, and not the calling line, causes the thread's copies. Null ends that. */
void gpurt_blameRegion(PollyRegion *region);
/* Gives the log the ranges and names of a region's arrays. */
void gpurt_logUses(const PollyRegion *region, const PollyUse *uses, uint32_t count);

void gpurt_logCopyIn(Book book, uintptr_t start, uintptr_t end);
void gpurt_logCopyOut(Book book, uintptr_t start, uintptr_t end);
void gpurt_logInvalidation(Book book, uintptr_t start, uintptr_t end);
/* The arrays within the range have been freed. */
void gpurt_logRelease(uintptr_t start, uintptr_t end);
/* Whether a region has used any of the range. */
bool gpurt_isLogged(uintptr_t start, uintptr_t end);

void gpurt_writeTransferLog(Json *json);
void gpurt_restartTransferLogInChild(void);

#endif
