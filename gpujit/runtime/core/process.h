/* What the whole process shares: settings, locks, the clock, and what fork does to them. */
#ifndef GPURT_PROCESS_H
#define GPURT_PROCESS_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
  bool debug, no_cache, check_leaks;
  const char *stats_path; /* absolute; null without POLLY_STATS */
  const char *stats_name; /* the end of that path, as it was given */
  const char *observation_folder; /* null unless report-py runs the program */
} Settings;

/* The environment, as it was at the first call. */
const Settings *gpurt_settings(void);

/* Prints a line under POLLY_DEBUG. */
__attribute__((format(printf, 1, 2))) void gpurt_debug(const char *format, ...);
void gpurt_trace(const char *entry_point);

enum { POOL_LOCK_COUNT = 16 };

/* No thread holds two of these at once, except that LOCK_EARLY may be taken under any other. */
typedef enum {
  LOCK_DEVICES,
  LOCK_KERNELS,
  LOCK_HEAP,
  LOCK_MEMORY,
  LOCK_TIMERS,
  LOCK_STATS,
  LOCK_POOLS, /* the first of one for each device */
  LOCK_EARLY = LOCK_POOLS + POOL_LOCK_COUNT,
  LOCK_COUNT
} Lock;
void gpurt_lock(Lock lock);
void gpurt_unlock(Lock lock);
/* Only the handlers of fork hold all the locks. */
void gpurt_lockAll(void);
void gpurt_unlockAll(void);

/* A driver does not survive fork: once one is in use, children must leave it alone. */
void gpurt_noteDriverInUse(void);
void gpurt_noteFork(void);
bool gpurt_driverLostToFork(void);

/* How many objects the dynamic linker has loaded and unloaded so far. */
typedef struct {
  unsigned long long loads, unloads;
} LinkerCounts;
LinkerCounts gpurt_linkerCounts(void);

/* write(2), out of the sanitizers' sight, for finding out whether memory can be read. */
ssize_t gpurt_writeUnchecked(int file, const void *start, size_t bytes);

/* The program's signals are for its own threads, so the runtime's block all but those that an
 * access raises. */
bool gpurt_createThread(pthread_t *thread, void *(*run)(void *), void *argument);
void gpurt_blockSignals(sigset_t *original);

uint64_t gpurt_nanoseconds(void);

#endif
