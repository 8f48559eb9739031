/* The only calls that go from an earlier folder to a later one. Each announces an event. */
#ifndef GPURT_HOOKS_H
#define GPURT_HOOKS_H

#include "core/driver.h"

struct Device;

/* The process exits, or a library that holds the runtime is closed. */
void gpurt_shutDown(void);
/* An exit handler. CUDA shuts down in one of its own, which this one has to come before. */
void gpurt_closeDown(void);

/* The handlers for pthread_atfork. */
void gpurt_prepareFork(void);
void gpurt_resumeParent(void);
void gpurt_startChild(void);

/* The first device is open and its context is current, so kernels can reach early allocations. */
void gpurt_publishEarly(const Driver *driver);
/* The thread has waited for the default stream of `device`. `failure` is null if that succeeded. */
void gpurt_closeBacklog(struct Device *device, const char *failure);
/* A module's code is about to go, and its variables with it. */
void gpurt_noteUnloading(void);

#endif
