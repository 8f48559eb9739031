#include "core/process.h"

#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "core/hooks.h"

static pthread_once_t once = PTHREAD_ONCE_INIT;
static Settings settings;
static pthread_mutex_t locks[LOCK_COUNT];
static bool driver_in_use, driver_lost;

/* A static link takes only the files that something refers to. */
__attribute__((used)) static void (*const keep_destructor)(void) = gpurt_shutDown;

void gpurt_lockAll(void) {
  for (int i = 0; i < LOCK_COUNT; i++)
    pthread_mutex_lock(&locks[i]);
}

void gpurt_unlockAll(void) {
  for (int i = 0; i < LOCK_COUNT; i++)
    pthread_mutex_unlock(&locks[i]);
}

static bool isSet(const char *variable) {
  const char *value = getenv(variable);
  return value && *value && strcmp(value, "0") != 0;
}

/* The file is written at exit, by when the program may have changed directory. */
static char *absolutePath(const char *path) {
  char *directory = path[0] == '/' ? NULL : getcwd(NULL, 0);
  char *result;
  if (!directory || asprintf(&result, "%s/%s", directory, path) < 0)
    result = strdup(path);
  free(directory);
  return result;
}

static void initialise(void) {
  settings.debug = isSet("POLLY_DEBUG");
  settings.no_cache = isSet("POLLY_NOCACHE");
  settings.check_leaks = settings.debug || isSet("POLLY_CHECK_LEAKS");
  const char *path = getenv("POLLY_STATS");
  if (path && *path && (settings.stats_path = absolutePath(path)))
    settings.stats_name = strchr(settings.stats_path, '\0') - strlen(path);
  if (isSet("_POLLY_OBSERVE"))
    settings.observation_folder = absolutePath(getenv("_POLLY_OBSERVE"));
  for (int i = 0; i < LOCK_COUNT; i++)
    pthread_mutex_init(&locks[i], NULL);
  pthread_atfork(gpurt_prepareFork, gpurt_resumeParent, gpurt_startChild);
}

const Settings *gpurt_settings(void) {
  pthread_once(&once, initialise);
  return &settings;
}

void gpurt_debug(const char *format, ...) {
  if (!gpurt_settings()->debug)
    return;
  va_list arguments;
  va_start(arguments, format);
  flockfile(stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  funlockfile(stderr);
  va_end(arguments);
}

void gpurt_trace(const char *entry_point) {
  if (gpurt_settings()->debug)
    fprintf(stderr, "-> %s\n", entry_point);
}

void gpurt_lock(Lock lock) {
  pthread_once(&once, initialise);
  pthread_mutex_lock(&locks[lock]);
}

void gpurt_unlock(Lock lock) { pthread_mutex_unlock(&locks[lock]); }

void gpurt_noteDriverInUse(void) { driver_in_use = true; }

void gpurt_noteFork(void) { driver_lost = driver_in_use; }

bool gpurt_driverLostToFork(void) { return driver_lost; }

static int takeCounts(struct dl_phdr_info *info, size_t size, void *counts) {
  (void)size;
  *(LinkerCounts *)counts = (LinkerCounts){info->dlpi_adds, info->dlpi_subs};
  return 1;
}

LinkerCounts gpurt_linkerCounts(void) {
  LinkerCounts counts = {0};
  dl_iterate_phdr(takeCounts, &counts);
  return counts;
}

ssize_t gpurt_writeUnchecked(int file, const void *start, size_t bytes) {
  return syscall(SYS_write, file, start, bytes);
}

bool gpurt_createThread(pthread_t *thread, void *(*run)(void *), void *argument) {
  sigset_t original;
  gpurt_blockSignals(&original);
  bool created = pthread_create(thread, NULL, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &original, NULL);
  return created;
}

void gpurt_blockSignals(sigset_t *original) {
  sigset_t blocked;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  sigdelset(&blocked, SIGBUS);
  pthread_sigmask(SIG_BLOCK, &blocked, original);
}

uint64_t gpurt_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}
