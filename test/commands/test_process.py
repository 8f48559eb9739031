"""What surrounds a region in a running program: its thread, its mappings, its stack and errno."""

import json

import pytest

HEADERS = "errno fenv math pthread signal stdio stdlib string unistd sys/mman sys/time xmmintrin"
MANAGED = "-polly-acc-codegen-managed-memory"


def compare(project, source, flags="", others="", **variables):
    """Asserts that the program prints what its plain build does, and returns the statistics."""
    includes = "".join(f"#include <{each}.h>\n" for each in HEADERS.split())
    project.write("p.c", f"#define _GNU_SOURCE\n{includes}{source}")
    project.plain(f"p.c {others} -lm -pthread -o plain")
    project.ours(f"p.c {others} -lm -pthread {flags}")
    project.write("stats.json", '{"launches": 0}')
    variables = {"POLLY_DEVICE": "emulator", "POLLY_STATS": "stats.json"} | variables
    assert project.tool("timeout", "60", "./a.out", **variables) == project.tool("./plain") != ""
    return json.loads(project.read("stats.json"))


def reasons(stats):
    return " ".join(why for region in stats["regions"] for why in region["reasons"])


UNREACHED = """
double x[400];
int main(int count, char **words) {
  double divisor = count - 1;
  %s
  for (int i = 0; i < 400; i++) x[i] = divisor > 0 ? log(divisor - 1) + 1 / divisor : i;
  printf("%%g\\n", x[9]);
  printf("%%d %%d\\n", errno, fetestexcept(FE_ALL_EXCEPT));
}
"""


@pytest.mark.parametrize("device", ["emulator", "cpu"])
def test_a_guard_leaves_errno_and_the_flags_alone(project, device):
    stats = compare(project, UNREACHED % 'puts(""), errno = 0;', POLLY_DEVICE=device)
    assert stats["launches"] == (device == "emulator")


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);", "traps"),
        ("_MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);", "flushes"),
    ],
)
def test_a_thread_with_other_arithmetic_runs_its_own_loops(project, setting, reason):
    assert reason in reasons(compare(project, UNREACHED % setting))


@pytest.mark.parametrize(
    "loops",
    [
        "for (int r = 0; r < rows; r++) for (int c = 0; c < 512; c++) x[r * 1024 + c] += c;",
        "for (int r = 0; r < rows; r++) for (int c = 0; c < n; c++) x[r * pitch + c] += c;",
        "for (int r = rows; r-- > 0;) x[r * pitch + 1] += r;",
    ],
)
def test_pages_between_rows_may_be_protected(project, loops):
    source = f"""
__attribute__((noinline)) void update(double *x, long rows, long n, long pitch) {{ {loops} }}
int main(void) {{
  double *x = aligned_alloc(4096, 8 * 8192);
  memset(x, 0, 8 * 8192);
  update(x, 8, 512, 1024);
  for (int r = 0; r < 8; r++) mprotect(x + r * 1024 + 512, 4096, PROT_NONE);
  update(x, 8, 512, 1024);
  printf("%g %g\\n", x[1], x[1025]);
}}"""
    stats = compare(project, source)
    assert stats["launches"] == 1
    assert "not wholly mapped" in reasons(stats)


def test_memory_may_be_mapped_twice(project):
    source = """
int main(void) {
  int file = memfd_create("twice", 0), access = PROT_READ | PROT_WRITE;
  if (ftruncate(file, 8192)) return 1;
  long *one = mmap(0, 4096, access, MAP_SHARED, file, 0);
  long *other = mmap(0, 4096, access, MAP_SHARED, file, 4096);
  long *again = mmap(0, 4096, access, MAP_SHARED, file, 4096);
  for (int i = 0; i < 512; i++) one[i] = i;
  puts("");
  for (int i = 1; i < 512; i++) other[i] = again[i - 1] + 1;
  printf("%ld %ld\\n", one[511], again[511]);
}"""
    stats = compare(project, source)
    assert stats["launches"] == 1
    assert "two addresses" in reasons(stats)


def test_a_cancelled_thread_leaves_its_results(project):
    source = """
static long counts[600];
static void *count(void *sink) {
  for (int step = 0;; step++) {
    for (int i = 0; i < 600; i++) counts[i] += i;
    if (step == 0) pthread_cancel(pthread_self());
    if (step == 2) fputs("checkpoint", sink), fflush(sink);
  }
}
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, count, tmpfile());
  pthread_join(thread, 0);
  printf("%ld\\n", counts[7]);
}"""
    assert compare(project, source)["launches"] == 3


@pytest.mark.parametrize("callee", ["even", "odd"])
@pytest.mark.parametrize("flags", ["", "-polly-acc-keep-on-device=false"])
def test_tail_calls_stay_jumps(project, callee, flags):
    source = f"""
long odd(double *x, int n, long left);
__attribute__((noinline)) long even(double *x, int n, long left) {{
  if (left == 0) return x[0];
  for (int i = 0; i < n; i++) x[i] += 1;
  return {callee}(x, left > 999990 ? n : 0, left - 1);
}}
__attribute__((noinline)) long odd(double *x, int n, long left) {{ return even(x, n, left); }}
double x[300];
int main(int count, char **words) {{ printf("%ld\\n", even(x, 299 + count, 1000000)); }}"""
    assert compare(project, source, flags)["launches"] == 11


@pytest.mark.parametrize("device", ["emulator", "cpu"])
def test_a_signal_handler_allocates_nothing_in_managed_mode(project, device):
    source = """
static volatile sig_atomic_t alarms;
static long history[300];
void describe(char *text);
__attribute__((weak)) void describe(char *text) { text[0] = 0; }
static void note(void) { char text[3000]; describe(text); history[alarms++ % 300] = text[0]; }
static void on_alarm(int number, siginfo_t *info, void *context) { note(); }
int main(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO}, 0);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, 0);
  for (void *volatile block = 0; alarms < 500; block = malloc(2500 + alarms)) free(block);
  puts("survived");
}"""
    compare(project, source, MANAGED, POLLY_DEVICE=device)


@pytest.mark.parametrize("device", ["emulator", "cpu"])
def test_a_program_may_have_its_own_malloc_in_managed_mode(project, device):
    pool = """static _Alignas(16) char pool[1 << 23];
static long used;
void *take(long bytes) { return pool + (used += (bytes | 15) + 1) - (bytes | 15) - 1; }"""
    project.write("pool.c", pool)
    source = """
void *take(long bytes);
void *malloc(size_t bytes) { return take(bytes); }
void *calloc(size_t count, size_t bytes) { return take(count * bytes); }
void *realloc(void *old, size_t n) { return old ? memmove(take(n), old, n) : take(n); }
void free(void *block) {}
int main(void) { puts(strdup("mine")); }"""
    compare(project, source, MANAGED, others="pool.c", POLLY_DEVICE=device)


def test_stack_arrays_that_no_kernel_can_use_stay_on_the_stack(project):
    source = """#include <stdio.h>
static double middle(const double *sorted) { return sorted[1]; }
double median(double a, double b, double c, int k) {
  double three[3] = {a, b, c};
  char text[40];
  snprintf(text, sizeof text, "%g", three[k]);
  return middle(three) + puts(text);
}"""
    project.write("median.c", source)
    project.ours(f"{MANAGED} -c median.c")
    assert b"polly_" not in project.read("median.o")


def test_a_launch_that_is_refused_before_the_first_write_falls_back(project):
    source = """
__attribute__((noinline)) void fold(int n, double *restrict x, double *restrict y) {
  for (int k = 1; k < n; k++) {
    for (int j = 0; j < k; j++) y[j] = x[j] / 2 - x[k - 1 - j] + k;
    for (int j = 0; j < k; j++) x[j] = y[j] / 4;
  }
}
int main(void) {
  double *x = calloc(150, 8), *y = calloc(150, 8);
  fold(150, x, y);
  printf("%a\\n", x[3]);
}"""
    stats = compare(project, source, MANAGED, POLLY_EMULATOR_FAIL="cuLaunchCooperativeKernel")
    assert (stats["launches"], stats["regions_on_cpu"]) == (1, 1)
