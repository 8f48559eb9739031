/* libGPUSampler: the profiler that `report-py --run` preloads into a program and its children.
 *
 * A timer on each thread's CPU time interrupts it, and the handler appends the call stack to a
 * file in the folder that _POLLY_OBSERVE names. Nothing is buffered, so a crash loses nothing, and
 * no descriptor stays open for the program to close or reuse.
 *
 *   PID-TIME.stacks  64-bit words: microseconds, a count, and that many addresses, innermost first
 *   PID-TIME.maps    copies of /proc/self/maps, one after another */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* SIGURG is ignored by default, so it cannot end a program that resets its handlers. */
enum { SIGNAL = SIGURG, PERIOD_US = 10000, MOST_FRAMES = 48 };
/* The handler and the kernel's trampoline. */
enum { OWN_FRAMES = 2 };

static char stacks_path[PATH_MAX], maps_path[PATH_MAX];
static const char *folder;
static _Atomic uint64_t sample_count;

/* The C library's wrappers are cancellation points, which a handler must not add to a program. */
static int openFile(const char *path, int flags) {
  return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

static void append(const char *path, const void *data, size_t bytes) {
  int file = openFile(path, O_WRONLY | O_CREAT | O_APPEND);
  if (file >= 0) {
    syscall(SYS_write, file, data, bytes);
    syscall(SYS_close, file);
  }
}

static void copyMaps(void) {
  static char buffer[1 << 16];
  static atomic_bool is_busy;
  if (atomic_exchange(&is_busy, true))
    return;
  int maps = openFile("/proc/self/maps", O_RDONLY);
  if (maps >= 0) {
    for (long bytes; (bytes = syscall(SYS_read, maps, buffer, sizeof buffer)) > 0;)
      append(maps_path, buffer, (size_t)bytes);
    syscall(SYS_close, maps);
  }
  is_busy = false;
}

static void takeSample(int signal, siginfo_t *info, void *context) {
  (void)signal, (void)context;
  if (info->si_code != SI_TIMER)
    return;
  int error = errno;
  void *frames[OWN_FRAMES + MOST_FRAMES];
  int depth = backtrace(frames, OWN_FRAMES + MOST_FRAMES) - OWN_FRAMES;
  uint64_t words[2 + MOST_FRAMES] = {(uint64_t)(1 + info->si_overrun) * PERIOD_US};
  for (int i = 0; i < depth; i++)
    words[2 + words[1]++] = (uintptr_t)frames[OWN_FRAMES + i];
  append(stacks_path, words, (2 + words[1]) * sizeof *words);
  /* Libraries come and go, most of them early. */
  uint64_t count = ++sample_count;
  if ((count & (count - 1)) == 0)
    copyMaps();
  errno = error;
}

/* Unlike setitimer's, such a timer does not outlive exec, and never wakes a sleeping thread. */
static bool startTimer(timer_t *timer) {
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGNAL};
  event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
  const struct timespec period = {.tv_nsec = 1000 * PERIOD_US};
  if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, timer) != 0)
    return false;
  timer_settime(*timer, 0, &(struct itimerspec){period, period}, NULL);
  return true;
}

/* Processes on several machines may have one number, and a process keeps its number after exec. */
static void startProcess(void) {
  int error = errno;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  long long time = now.tv_sec * 1000000000LL + now.tv_nsec;
  snprintf(stacks_path, sizeof stacks_path, "%s/%d-%lld.stacks", folder, (int)getpid(), time);
  snprintf(maps_path, sizeof maps_path, "%s/%d-%lld.maps", folder, (int)getpid(), time);
  sample_count = 0;
  timer_t timer;
  startTimer(&timer);
  errno = error;
}

__attribute__((constructor)) static void start(void) {
  static char kept[PATH_MAX - 64];
  const char *name = getenv("_POLLY_OBSERVE");
  if (!name || snprintf(kept, sizeof kept, "%s", name) >= (int)sizeof kept)
    return;
  int error = errno;
  folder = kept;
  void *frame;
  backtrace(&frame, 1); /* loads the unwinder, which a handler could not do */
  struct sigaction action = {.sa_sigaction = takeSample, .sa_flags = SA_SIGINFO | SA_RESTART};
  sigfillset(&action.sa_mask);
  sigaction(SIGNAL, &action, NULL);
  pthread_atfork(NULL, NULL, startProcess);
  startProcess();
  copyMaps();
  errno = error;
}

__attribute__((destructor)) static void finish(void) {
  if (sample_count)
    copyMaps();
}

/* ---- Further threads ---- */

typedef struct {
  void *(*run)(void *);
  void *argument;
} Start;

typedef struct {
  timer_t id;
  bool exists;
  pid_t process;
} Timer;

/* In a child of fork, the number means another timer. */
static void stopTimer(void *argument) {
  Timer *timer = argument;
  if (timer->exists && timer->process == getpid())
    timer_delete(timer->id);
}

static void *runSampled(void *argument) {
  Start given = *(Start *)argument;
  free(argument);
  Timer timer = {.process = getpid()};
  timer.exists = startTimer(&timer.id);
  void *result;
  pthread_cleanup_push(stopTimer, &timer);
  result = given.run(given.argument);
  pthread_cleanup_pop(1);
  return result;
}

__attribute__((visibility("default"))) int
pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
               void *argument) {
  __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
  Start *given = folder ? malloc(sizeof *given) : NULL;
  if (!given)
    return create(thread, attributes, run, argument);
  *given = (Start){run, argument};
  int status = create(thread, attributes, runSampled, given);
  if (status != 0)
    free(given);
  return status;
}
