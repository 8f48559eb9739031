#include "crew.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>

#include "process.h"

/* Arrays are copied one after another, and waking a thread takes as long as a small copy. */
enum { SPIN_NANOSECONDS = 200000 };

/* These belong to whoever has the crew. */
static pthread_t threads[MAX_CREW];
static unsigned crew_size = 1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the rest */
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER, finished = PTHREAD_COND_INITIALIZER,
                      released = PTHREAD_COND_INITIALIZER;
static enum { IDLE, COPYING, COMPILING } duty;
static atomic_uint round_number, working;
static bool dismissed;
static struct {
  void (*job)(void *, unsigned);
  void *argument;
  unsigned members; /* 0 once it is too late to join */
} task;

static void spinWhile(const atomic_uint *value, unsigned compared, bool equal) {
  uint64_t end = gpurt_nanoseconds() + SPIN_NANOSECONDS;
  while ((*value == compared) == equal && gpurt_nanoseconds() < end) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
}

static void waitForLinker(void) {
  pthread_mutex_unlock(&lock);
  void *program = dlopen(NULL, RTLD_LAZY);
  if (program)
    dlclose(program);
  pthread_mutex_lock(&lock);
}

static void *serve(void *number) {
  unsigned member = (unsigned)(uintptr_t)number, seen = 0;
  pthread_mutex_lock(&lock);
  while (!dismissed) {
    if (seen == round_number) {
      pthread_cond_wait(&posted, &lock);
      continue;
    }
    seen = round_number;
    if (member < task.members && duty == COMPILING)
      waitForLinker();
    if (member >= task.members || seen != round_number)
      continue;
    working++;
    pthread_mutex_unlock(&lock);
    task.job(task.argument, member);
    pthread_mutex_lock(&lock);
    if (--working == 0)
      pthread_cond_signal(&finished);
    pthread_mutex_unlock(&lock);
    spinWhile(&round_number, seen, true);
    pthread_mutex_lock(&lock);
  }
  pthread_mutex_unlock(&lock);
  return NULL;
}

/* A quarter of the processors are left to the driver's threads and the program's. */
static unsigned largestCrew(void) {
  static unsigned size;
  if (!size) {
    cpu_set_t allowed;
    int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : MAX_CREW;
    size = count - count / 4 < MAX_CREW ? count - count / 4 : MAX_CREW;
  }
  return size;
}

/* The program's signals are for its own threads, except those that an access raises. */
static void grow(unsigned wanted) {
  sigset_t blocked, original;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  sigdelset(&blocked, SIGBUS);
  pthread_sigmask(SIG_SETMASK, &blocked, &original);
  while (crew_size < wanted &&
         pthread_create(&threads[crew_size], NULL, serve, (void *)(uintptr_t)crew_size) == 0)
    crew_size++;
  pthread_sigmask(SIG_SETMASK, &original, NULL);
}

unsigned gpurt_takeCrew(unsigned wanted, bool to_compile) {
  pthread_mutex_lock(&lock);
  while (duty == COPYING && !to_compile)
    pthread_cond_wait(&released, &lock);
  bool available = duty == IDLE;
  if (available)
    duty = to_compile ? COMPILING : COPYING;
  pthread_mutex_unlock(&lock);
  if (!available)
    return 0;
  if (wanted > largestCrew())
    wanted = largestCrew();
  if (crew_size < wanted && !dismissed)
    grow(wanted);
  return crew_size < wanted ? crew_size : wanted;
}

void gpurt_releaseCrew(void) {
  pthread_mutex_lock(&lock);
  duty = IDLE;
  pthread_cond_broadcast(&released);
  pthread_mutex_unlock(&lock);
}

void gpurt_runCrew(unsigned members, void (*job)(void *, unsigned), void *argument) {
  pthread_mutex_lock(&lock);
  task.job = job;
  task.argument = argument;
  task.members = members;
  round_number++;
  pthread_mutex_unlock(&lock);
  if (members > 1)
    pthread_cond_broadcast(&posted);
  job(argument, 0);
  spinWhile(&working, 0, false);
  pthread_mutex_lock(&lock);
  task.members = 0;
  while (working)
    pthread_cond_wait(&finished, &lock);
  pthread_mutex_unlock(&lock);
}

void gpurt_dismissCrew(void) {
  if (!gpurt_takeCrew(1, true))
    return;
  pthread_mutex_lock(&lock);
  dismissed = true;
  pthread_cond_broadcast(&posted);
  pthread_mutex_unlock(&lock);
  while (crew_size > 1)
    pthread_join(threads[--crew_size], NULL);
  gpurt_releaseCrew();
}
