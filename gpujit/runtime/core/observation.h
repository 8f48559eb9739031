/* What a process records for `report-py --run`, which names a folder in _POLLY_OBSERVE.
 *
 * Each process keeps one JSON file there: its statistics, with the cost model's forecast for each
 * region, and the transfer log. Only the report-py of the same release reads it. */
#ifndef GPURT_OBSERVATION_H
#define GPURT_OBSERVATION_H

#include <stdbool.h>

#include "core/process.h"

static inline bool gpurt_isObserved(void) { return gpurt_settings()->observation_folder != NULL; }

/* Rewrites the file, so that a process which crashes leaves recent figures. Unless that
 * `is_urgent`, it happens only so often that it takes a small part of the process's time. */
void gpurt_saveObservation(bool is_urgent);

#endif
