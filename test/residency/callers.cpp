// Ways of calling a helper, and of leaving it, that C++ adds.
#include <csetjmp>
#include <cstdio>
#include <stdexcept>
#include <thread>
#include <vector>

#define APART __attribute__((noinline))

enum { N = 64 };

APART inline void grow(int n, double *__restrict x) {
  for (int i = 0; i < n; i++)
    x[i] = 1.5 * x[i] + i;
}

APART static void grow_or_throw(double *x, int step) {
  grow(N, x);
  if (step == 3)
    throw std::runtime_error("third");
}

struct Watcher {
  double *x;
  ~Watcher() { std::printf("unwinding %a\n", x[7]); }
};

APART static void watched(double *x) {
  Watcher watcher{x};
  for (int step = 0;; step++)
    grow_or_throw(x, step);
}

struct Block {
  double cells[N];
};

APART static double by_value(Block block) { return block.cells[9]; }

APART Block returned(const Block &from, signed char times) {
  Block result = from;
  while (times-- > 0)
    grow(N, result.cells);
  return result;
}

static std::jmp_buf back;

APART static void jump(double *x) {
  grow(N, x);
  grow(N, x);
  std::longjmp(back, 1);
}

APART static void after_a_jump(double *x) {
  if (!setjmp(back))
    jump(x);
  std::printf("jumped %a\n", x[5]);
}

// Each thread writes every other cell, so their ranges overlap.
APART static void alternate(double *x) {
  for (int i = 0; i < N / 2; i++)
    x[2 * i] += i;
}

APART static void often(double *x) {
  for (volatile int step = 0; step < 20; step = step + 1) {
    alternate(x);
    alternate(x);
  }
}

int main() {
  std::vector<double> x(N, 1.0);
  try {
    watched(x.data());
  } catch (const std::exception &error) {
    std::printf("%s %a\n", error.what(), x[8]);
  }
  Block block = {};
  grow(N, block.cells);
  std::printf("by value %a\n", by_value(block));
  grow(N, block.cells);
  std::printf("returned %a\n", returned(block, 3).cells[11]);
  after_a_jump(x.data());
  std::thread other(often, x.data() + 1);
  often(x.data());
  other.join();
  for (double each : x)
    std::printf("%a\n", each);
}
