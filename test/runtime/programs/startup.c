/* The cost model's decisions over many calls, and what may happen while the GPU starts. */
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cost/card.h"
#include "harness.h"

/* The regions a, b and c give the same bits on both sides, and x does not. */
static const char names[] = "abcx";
static Program programs[4];
static _Thread_local PollyResidence *residence;
static volatile sig_atomic_t is_main_thread_signalled;
static pthread_t main_thread;

static void rest(double milliseconds) {
  long nanoseconds = (long)(milliseconds * 1e6);
  struct timespec left = {nanoseconds / 1000000000, nanoseconds % 1000000000};
  while (nanosleep(&left, &left) != 0)
    continue;
}

/* One call, which the counts put at `estimate` milliseconds and whose original loops take `actual`.
 * Every operation is a double-precision one. Returns whether it ran on the device. */
static bool call(Program *program, double estimate, double actual) {
  int64_t work[POLLY_WORK_KINDS] = {[POLLY_WORK_OPERATIONS] = (int64_t)(estimate * 1e6 / 0.08)};
  work[POLLY_WORK_DOUBLES] = work[POLLY_WORK_OPERATIONS];
  long in[64], out[64];
  if (getenv("POLLY_TEST_TEAM")) {
    work[POLLY_WORK_CORES] = 2;
    work[POLLY_WORK_OPERATIONS] *= 2;
  }
  if (polly_chooseDevice(&program->region, work, POLLY_WORK_KINDS, NULL, 0, &residence) &&
      runCopying(program, 2, 32, fill(in, 64), out, 64, 1) == POLLY_REGION_DONE) {
    CHECK(isScaled(out, 64));
    return true;
  }
  /* What OpenMP's threads will touch is announced before they start. */
  residence = polly_shareWithHost(residence, out, sizeof *out, POLLY_HOST_READS);
  rest(actual);
  residence = polly_shareWithHost(residence, NULL, 0, POLLY_HOST_READS);
  return false;
}

static void leaveResidence(void) {
  residence = polly_shareWithHost(residence, NULL, -1, POLLY_HOST_WRITES);
}

static int countThreads(void) {
  DIR *folder = opendir("/proc/self/task");
  int count = 0;
  for (struct dirent *entry; (entry = readdir(folder));)
    count += entry->d_name[0] != '.';
  closedir(folder);
  return count;
}

static void noteSignal(int number) {
  (void)number;
  is_main_thread_signalled = pthread_equal(pthread_self(), main_thread) ? 1 : -1;
}

/* A thread that took signals would get this one, since the main thread has blocked it. */
static void checkSignal(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  signal(SIGUSR1, noteSignal);
  pthread_sigmask(SIG_BLOCK, &set, NULL);
  kill(getpid(), SIGUSR1);
  rest(30);
  CHECK(is_main_thread_signalled == 0);
  pthread_sigmask(SIG_UNBLOCK, &set, NULL);
  rest(1);
  CHECK(is_main_thread_signalled == 1);
}

static void exitOnSignal(int number) {
  (void)number;
  exit(7);
}

static void checkFork(void) {
  fflush(stdout);
  if (fork() == 0) {
    for (int i = 0; i < 3; i++)
      CHECK(!call(&programs[0], 1e4, 0));
    leaveResidence();
    exit(0);
  }
  int status;
  CHECK(wait(&status) > 0 && status == 0);
}

/* Asks for the kernels of a library, and closes it before or while they are loaded. */
static void checkUnloading(double delay) {
  Program *program =
      mmap(NULL, sizeof *program, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  describe(program, scale_ptx, scaleTwin, 0, POLLY_REGION_SAME_BITS);
  program->module.owner = program;
  for (int i = 0; i < 3; i++)
    CHECK(!call(program, 120, 120));
  leaveResidence();
  rest(delay);
  polly_privateUnloadOwner(program);
  mprotect(program, sizeof *program, PROT_NONE);
}

static void perform(const char *step);

static void *performInThread(void *step) {
  perform(step);
  leaveResidence();
  return NULL;
}

/* `REGIONS:ESTIMATE:ACTUAL:TURNS` calls the regions in turn, and prints a dot for each call on the
 * CPU and the region's letter for one on the device. Without TURNS it goes on until all have moved. */
static void callInTurn(const char *step) {
  char regions[8];
  double estimate, actual;
  int turns = -1;
  CHECK(sscanf(step, "%7[a-z]:%lf:%lf:%d", regions, &estimate, &actual, &turns) >= 3);
  for (int turn = 0; turn != turns; turn++) {
    bool all_moved = true;
    for (const char *name = regions; *name; name++) {
      bool moved = call(&programs[strchr(names, *name) - names], estimate, actual);
      putchar(moved ? *name : '.');
      all_moved &= moved;
    }
    if (turns < 0 && all_moved)
      break;
    CHECK(turn < 20000);
  }
  putchar('\n');
}

static void perform(const char *step) {
  pthread_t thread;
  if (strcmp(step, "fork") == 0) {
    checkFork();
  } else if (strcmp(step, "signal") == 0) {
    checkSignal();
  } else if (strcmp(step, "alarm") == 0) {
    signal(SIGALRM, exitOnSignal);
    ualarm(50000, 0);
  } else if (strcmp(step, "driver") == 0) {
    puts(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) ? "open" : "closed");
  } else if (strcmp(step, "threads") == 0) {
    printf("%d\n", countThreads());
  } else if (strcmp(step, "loads") == 0) {
    printf("%ld\n", COUNT("cuModuleLoadDataEx"));
  } else if (strcmp(step, "skip") == 0) {
    polly_skipRegion(&programs[3].region, POLLY_SKIP_UNPROFITABLE);
  } else if (strncmp(step, "rest=", 5) == 0) {
    rest(atof(step + 5));
  } else if (strncmp(step, "unload=", 7) == 0) {
    checkUnloading(atof(step + 7));
  } else if (strncmp(step, "thread=", 7) == 0) {
    CHECK(!pthread_create(&thread, NULL, performInThread, (void *)(step + 7)));
    pthread_join(thread, NULL);
  } else {
    callInTurn(step);
  }
}

SCENARIO(steps) {
  main_thread = pthread_self();
  for (int i = 0; i < 4; i++) {
    describe(&programs[i], scale_ptx, scaleTwin, 0, names[i] == 'x' ? 0 : POLLY_REGION_SAME_BITS);
    programs[i].region.line = i + 1;
  }
  for (; *arguments; arguments++)
    perform(*arguments);
  leaveResidence();
}

/* Code from before POLLY_WORK_DOUBLES passes seven counts, and what follows them is not to be read. */
SCENARIO(seven_counts) {
  long page = sysconf(_SC_PAGESIZE);
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + page, page, PROT_NONE);
  int64_t *work = (int64_t *)(pages + page) - 7;
  describe(&programs[0], scale_ptx, scaleTwin, 0, 0);
  for (; *arguments; arguments++) {
    work[POLLY_WORK_OPERATIONS] = atol(*arguments);
    printf("%d\n", polly_chooseDevice(&programs[0].region, work, 7, NULL, 0, NULL));
  }
}

SCENARIO(link_rate) { printf("%g\n", gpurt_linkRate(*arguments)); }
