/* Whole allocations of the driver's, and which of them holds a host address. */
#ifndef GPURT_CHUNKS_H
#define GPURT_CHUNKS_H

#include "device/device.h"

Block *gpurt_allocateChunk(Device *device, MemoryKind kind, size_t bytes, char *why);
void gpurt_freeChunk(Block *chunk);

/* ThreadSanitizer calls the C library, and so this runtime, before it has set up a new thread. */
#if __has_attribute(disable_sanitizer_instrumentation)
#define BEFORE_SANITIZERS __attribute__((disable_sanitizer_instrumentation))
#else
#define BEFORE_SANITIZERS __attribute__((no_sanitize_thread))
#endif

/* Whether a managed or pinned chunk has part of this address's page. It takes no lock, so it can
 * stand in front of every call of free. */
bool gpurt_isNearChunk(const void *address);
/* The managed or pinned chunk that holds `address`, or null. */
Block *gpurt_chunkAt(const void *address);

/* A child does not inherit a driver's memory, or shares it with its parent. These give it a copy of
 * its own at the same addresses. They run in fork's handlers, with all locks held. */
void gpurt_copyChunksForChild(void);
void gpurt_finishChunkCopies(bool in_child);

#endif
