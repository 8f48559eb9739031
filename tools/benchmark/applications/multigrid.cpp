// Poisson's equation in a cube, by V-cycles with red-black Gauss-Seidel smoothing.
//
//   multigrid LEVELS CYCLES
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

// The points of a level have indices from 0 to n, and those on the boundary stay zero.
struct Level {
  int n;
  std::vector<double> u, f, r;

  explicit Level(int n) : n(n), u(at(n + 1, 0, 0)), f(u), r(u) {}
  long at(long k, long j, long i) const { return (k * (n + 1) + j) * (n + 1) + i; }
  double neighbours(int k, int j, int i) const {
    return u[at(k - 1, j, i)] + u[at(k + 1, j, i)] + u[at(k, j - 1, i)] + u[at(k, j + 1, i)] +
           u[at(k, j, i - 1)] + u[at(k, j, i + 1)];
  }
};

void smooth(Level &g) {
  for (int colour = 0; colour < 2; colour++)
    for (int k = 1; k < g.n; k++)
      for (int j = 1; j < g.n; j++)
        for (int i = 1 + (k + j + colour) % 2; i < g.n; i += 2)
          g.u[g.at(k, j, i)] = (g.f[g.at(k, j, i)] + g.neighbours(k, j, i)) / 6;
}

// Stores the residual, and returns its root mean square.
double residual(Level &g) {
  double squares = 0;
  for (int k = 1; k < g.n; k++)
    for (int j = 1; j < g.n; j++)
      for (int i = 1; i < g.n; i++) {
        double r = g.f[g.at(k, j, i)] + g.neighbours(k, j, i) - 6 * g.u[g.at(k, j, i)];
        g.r[g.at(k, j, i)] = r;
        squares += r * r;
      }
  return std::sqrt(squares / g.r.size());
}

void coarsen(const Level &fine, Level &coarse) {
  for (int k = 1; k < coarse.n; k++)
    for (int j = 1; j < coarse.n; j++)
      for (int i = 1; i < coarse.n; i++) {
        double sum = 0;
        for (int c = -1; c <= 1; c++)
          for (int b = -1; b <= 1; b++)
            for (int a = -1; a <= 1; a++)
              sum += (2 - a * a) * (2 - b * b) * (2 - c * c) *
                     fine.r[fine.at(2 * k + c, 2 * j + b, 2 * i + a)];
        coarse.f[coarse.at(k, j, i)] = sum / 16;
        coarse.u[coarse.at(k, j, i)] = 0;
      }
}

void correct(Level &fine, const Level &coarse) {
  for (int k = 1; k < fine.n; k++)
    for (int j = 1; j < fine.n; j++)
      for (int i = 1; i < fine.n; i++) {
        double sum = 0;
        for (int c = 0; c < 2; c++)
          for (int b = 0; b < 2; b++)
            for (int a = 0; a < 2; a++)
              sum += coarse.u[coarse.at((k + c) / 2, (j + b) / 2, (i + a) / 2)];
        fine.u[fine.at(k, j, i)] += sum / 8;
      }
}

void cycle(std::vector<Level> &levels) {
  for (size_t l = levels.size() - 1; l > 0; l--) {
    smooth(levels[l]);
    residual(levels[l]);
    coarsen(levels[l], levels[l - 1]);
  }
  smooth(levels[0]);
  for (size_t l = 1; l < levels.size(); l++) {
    correct(levels[l], levels[l - 1]);
    smooth(levels[l]);
  }
}

} // namespace

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  int depth = std::atoi(argv[1]), cycles = std::atoi(argv[2]);
  std::vector<Level> levels;
  for (int l = 1; l <= depth; l++)
    levels.emplace_back(1 << l);
  Level &top = levels.back();
  top.f[top.at(top.n / 4, top.n / 2, top.n / 2)] = 1;
  top.f[top.at(top.n / 2, top.n / 4, top.n - 1)] = -1;
  auto start = std::chrono::steady_clock::now();
  for (int turn = 1; turn <= cycles; turn++) {
    cycle(levels);
    std::printf("cycle %d: residual %.17g\n", turn, residual(top));
  }
  std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  std::fprintf(stderr, "%.3f s\n", taken.count());
}
