"""Unedited programs under the managed-memory rewrite."""

import re
import subprocess

import pytest

import gpujit
from support import offload
from tools.dev import native

COMMON = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
__attribute__((noinline)) static void step(long n, double *x) {
  for (long i = 0; i < n; i++) x[i] = 2 * x[i] + i;
}
static double *show(long n, double *x) {
  step(n, x);
  printf("%g %g\\n", x[0], x[n - 1]);
  return x;
}
static double *use(long n, void *x) { return show(n, (double *)memset(x, 0, 8 * n)); }
/* Blocks of managed memory in use; -1 in the plain build. */
static long blocks(void) {
  size_t status[5];
  int (*ask)(int, int, size_t *) = (int (*)(int, int, size_t *))dlsym(0, "polly_poolStatus");
  return ask && !ask(-1, 1, status) ? (long)status[3] : -1;
}
#define REQUIRE(holds) ((holds) ? (void)0 : (fputs(#holds, stderr), exit(1)))
"""

HEAP = """
static double *early;
__attribute__((constructor(101))) static void before(void) { early = calloc(100, 8); }
int main(void) {
  free(show(100, early));
  void *(*volatile allocate)(size_t) = malloc;
  void (*volatile release)(void *) = free;
  release(use(3, allocate(24)));
  double *x = show(5000, calloc(5000, 8));
  x = show(50, realloc(x, 400));
  x = reallocarray(x, 90000, 8);
  free(show(50, x));
  free(use(7, realloc(NULL, 56)));
  void *aligned;
  REQUIRE(posix_memalign(&aligned, 1 << 22, 1000) == 0 && (uintptr_t)aligned % (1 << 22) == 0);
  REQUIRE(malloc_usable_size(aligned) >= 1000);
  free(use(125, aligned));
  REQUIRE((uintptr_t)(aligned = aligned_alloc(64, 64)) % 64 == 0);
  free(use(8, aligned));
  volatile size_t huge = SIZE_MAX / 2, odd = 24;
  void *volatile refused = calloc(huge, 4);
  REQUIRE(!refused && errno == ENOMEM && posix_memalign(&aligned, odd, 8) == EINVAL);
  REQUIRE(!(refused = malloc(huge)));
  free(NULL);
}
"""


def offloaded(stats):
    assert stats["regions_on_cpu"] == 0, [region["reasons"] for region in stats["regions"]]
    return stats["regions_offloaded"]


def test_the_c_allocation_functions(device, build):
    assert offloaded(build.compare(COMMON + HEAP)) == 8


def test_the_managed_backing(build):
    variables = {"POLLY_DEVICE": "emulator", "POLLY_MANAGED_BACKING": "managed"}
    assert offloaded(build.compare(COMMON + HEAP, variables=variables)) == 8


def test_without_a_device_memory_is_ordinary(build):
    assert build.compare(COMMON + HEAP, variables={"POLLY_DEVICE": "cpu"})["regions_on_cpu"] == 8


def test_no_more_is_asked_for_than_the_card_has_free(build):
    source = "int main(void) { use(80000, malloc(640000)); use(80000, malloc(640000)); }"
    variables = {"POLLY_DEVICE": "emulator", "POLLY_EMULATOR_MEMORY": 1}
    stats = build.compare(COMMON + source, variables=variables | {"POLLY_MANAGED_BACKING": ""})
    assert (stats["regions_offloaded"], stats["regions_on_cpu"]) == (1, 1)
    assert "not reachable" in str(stats["regions"])


LIBRARY = """
#include <stdlib.h>
void release(void *p) { free(p); }
void *grow(void *p, size_t n) { return realloc(p, n); }
void *make(size_t n) { return calloc(n, 1); }
void (*const releasers[])(void *) = {free};
"""

CROSSING = """
void release(void *), *grow(void *, size_t), *make(size_t);
extern void (*const releasers[])(void *);
int main(void) {
  blocks(); /* starts the driver, so that small blocks come from its pool too */
  free(strdup("from the C library"));
  size_t size = 4;
  char *line = malloc(size), text[] = "a line that is longer than its buffer\\n";
  REQUIRE(getline(&line, &size, fmemopen(text, sizeof text, "r")) > 0);
  fputs(line, stdout);
  free(line);
  long before = blocks();
  release(show(100, grow(use(100, malloc(800)), 80000)));
  releasers[0](use(100, malloc(800)));
  free(show(100, realloc(make(800), 1600)));
  double *x = use(100, malloc(800));
  ((void (*)(void *))dlsym(dlopen("./late.so", RTLD_LAZY), "release"))(x);
  REQUIRE(blocks() == before);
}
"""


@pytest.mark.parametrize("linking", ["-Wl,-z,lazy", "-Wl,-z,now", "-no-pie"])
def test_pointers_cross_libraries(device, build, linking):
    early = build.foreign("early.so", LIBRARY, "-shared", linking.replace("-no-pie", "-O2"))
    build.foreign("late.so", LIBRARY, "-shared", "-fno-plt")
    takes_address = "#include <stdlib.h>\nvoid *address(void) { return free; }"
    build.foreign("other.o", takes_address, "-c", *["-fno-PIC"] * (linking == "-no-pie"))
    assert offloaded(build.compare(COMMON + CROSSING, early, "other.o", linking)) == 5


def test_the_static_runtime(device, build):
    assert offloaded(build.compare(COMMON + HEAP, runtime=[native.IN_PLACE / native.STATIC])) == 8


def test_a_program_with_its_own_allocator_keeps_it(build):
    allocator = """
    #include <stddef.h>
    #include <string.h>
    static _Alignas(16) char arena[1 << 22], *next = arena;
    void *malloc(size_t n) { return (next += (n + 15) / 16 * 16) - (n + 15) / 16 * 16; }
    void *calloc(size_t n, size_t m) { return malloc(n * m); }
    void *realloc(void *p, size_t n) { return p ? memmove(malloc(n), p, n) : malloc(n); }
    void free(void *p) { if (p && (size_t)((char *)p - arena) > sizeof arena) __builtin_trap(); }
    void release(void *p) { free(p); }
    """
    build.foreign("own.o", allocator, "-c", "-fno-builtin")
    source = COMMON + "void release(void *); int main(void) { release(use(9, malloc(72))); }"
    stats = build.compare(source, "own.o", variables={"POLLY_DEVICE": "emulator"})
    assert stats["regions_on_cpu"] == 1


def test_small_allocations_share_blocks(device, build):
    source = """
    int main(void) {
      enum { N = 100000 };
      long **cells = malloc(N * sizeof *cells);
      for (long i = 0; i < N; i++) *(cells[i] = malloc(8 + i % 40)) = i;
      REQUIRE(blocks() < 100);
      use(2, malloc(16));
      for (long i = 0; i < N; i++) REQUIRE(*cells[i] == i), free(cells[i]);
      REQUIRE(blocks() < 8);
    }"""
    assert offloaded(build.compare(COMMON + source)) == 1


def test_a_forked_child_has_its_own_copy(device, build):
    source = """
    int main(void) {
      double *small = use(4, malloc(32)), *large = use(3 << 20, malloc(24 << 20));
      fflush(stdout);
      if (fork() == 0) {
        free(show(4, realloc(show(4, small), 4000))), free(show(3 << 20, large));
        exit(0);
      }
      int status;
      REQUIRE(wait(&status) > 0 && status == 0);
      show(4, small), show(100, large);
    }"""
    assert offloaded(build.compare(COMMON + source)) == 4


CXX = """
#include <new>
#include <string>
#include <thread>
#include <vector>
struct alignas(512) Wide { double cells[64]; };
static void thrower(int n) { double local[50]; use(50, local); throw std::string(n, 'x'); }
int main() {
  std::vector<double> v(300, 1.5);
  show(300, v.data());
  delete[] use(20, new double[20]);
  delete[] use(20, new (std::nothrow) double[20]);
  Wide *wide = new Wide;
  REQUIRE((uintptr_t)use(64, wide) % 512 == 0);
  delete wide;
  std::thread([&] { show(300, v.data()); }).join();
  for (int i = 0; i < 30; i++) try { thrower(40); } catch (std::string &s) { puts(s.c_str()); }
  REQUIRE(blocks() < 12);
  volatile size_t huge = SIZE_MAX / 4;
  try { void *volatile p = operator new(huge); } catch (std::bad_alloc &) { puts("bad_alloc"); }
}
"""


def test_new_delete_and_exceptions(build):
    variables = {"POLLY_DEVICE": "emulator"}
    stats = build.compare(COMMON + CXX, "-lstdc++", flags=("-xc++",), variables=variables)
    assert offloaded(stats) >= 35  # the vector has loops of its own


GLOBALS = """
static double grid[20][30], weights[3] = {0.25, 0.5, 0.25}, total, pinned[8];
static const double table[30] = {1, 2, 3};
static struct { int n; _Alignas(256) double cells[40]; } record = {40};
double shared[50], *pointer = pinned;
__attribute__((constructor)) static void before(void) { grid[1][1] = 7; }
int main(int count, char **words) {
  for (int i = 0; i < 20; i++)
    for (int j = 0; j < 30; j++) grid[i][j] += weights[i % 3] * table[j];
  REQUIRE(count == 1);
  show(30, count > 5 ? grid[2] : &grid[1][0]);
  show(1, &total);
  REQUIRE((uintptr_t)record.cells % 256 == 0);
  show(record.n, record.cells);
  show(50, shared);
  show(8, pointer);
  printf("%g\\n", pinned[7]);
}
"""


@pytest.mark.parametrize("ignore_linkage", [False, True])
def test_globals(device, build, ignore_linkage):
    """One that another's initialiser points to stays, and so do external ones unless asked."""
    stats = build.compare(
        COMMON + GLOBALS, flags=("-g",), rewrite_ignore_linkage_for_globals=ignore_linkage
    )
    assert stats["regions_on_cpu"] == 2 - ignore_linkage
    assert stats["regions_offloaded"] >= 3 + ignore_linkage


def test_another_file_cannot_use_the_old_place_of_a_moved_global(build):
    build.foreign("other.o", "extern double shared[]; double peek() { return *shared; }", "-c")
    with pytest.raises(subprocess.CalledProcessError):
        build.rewritten("p", COMMON + GLOBALS, "other.o", rewrite_ignore_linkage_for_globals=True)


def test_constant_expressions_and_aggregates():
    ir = """
    @a = internal global [4 x i64] [i64 1, i64 2, i64 3, i64 4]
    @b = internal global [4 x i64] zeroinitializer
    define i64 @f(i1 %c, ptr %out) {
    start:
      store <2 x ptr> <ptr @b, ptr null>, ptr %out, align 8
      br i1 %c, label %other, label %join
    other:
      br label %join
    join:
      %p = phi ptr [ getelementptr (i8, ptr @a, i64 8), %start ], [ @a, %other ]
      store i64 9, ptr inttoptr (i64 add (i64 ptrtoint (ptr @a to i64), i64 8) to ptr)
      %v = load i64, ptr %p
      ret i64 %v
    }"""
    result = offload(ir, rewrite_managed_memory=True)
    assert re.findall(r"call ptr @polly.locate\(ptr \S+, ptr (@\w)", result.ir) == ["@a"]
    with gpujit.load(result) as library:
        out = gpujit.managed_empty(2, "int64")
        assert (library.f(False, out), library.f(True, out)) == (9, 1)


STACK = """
static jmp_buf back;
static void jump(void) { double local[40]; use(40, local); longjmp(back, 1); }
static double descend(int depth) {
  double local[40];
  use(40, local)[0] = depth;
  return depth ? descend(depth - 1) + local[0] : 0;
}
int main(int count, char **words) {
  printf("%g\\n", descend(5));
  for (int n = 1; n <= 30; n++) {
    double varying[n * 40 * count];
    use(n * 40, varying);
    REQUIRE(blocks() < 4);
  }
  for (volatile int i = 0; i < 20; i++)
    if (!setjmp(back)) jump();
  REQUIRE(blocks() < 4);
  use(40, __builtin_alloca(320 * count));
}
"""


@pytest.mark.parametrize("flags", [("-g",), ("-O0",)], ids=str)
def test_stack_arrays(device, build, flags):
    flags += ("-Xclang", "-disable-O0-optnone")
    assert offloaded(build.compare(COMMON + STACK, flags=flags)) == 57


def test_a_kernels_own_arrays_stay_in_its_twin(device, build):
    source = """
    int main(void) {
      enum { N = 70 };
      double A[N][N], C[N][N] = {0};
      use(N * N, A);
      for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
          for (int k = 0; k < N; k++) C[i][j] += A[i][k] * A[k][j];
      printf("%a\\n", C[N - 1][3]);
    }"""
    assert offloaded(build.compare(COMMON + source, flags=("-march=x86-64-v3",))) >= 2


def test_stack_arrays_stay_without_their_flag(build):
    variables = {"POLLY_DEVICE": "emulator"}
    stats = build.compare(COMMON + STACK, rewrite_allocas=False, variables=variables)
    assert (stats["launches"], stats["regions_on_cpu"]) == (0, 57)
