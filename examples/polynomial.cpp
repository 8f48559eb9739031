// Evaluates a polynomial at many points. docs/frontends.md shows how to build it.
#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

int main() {
  std::array<double, 3> coefficients = {1, 2, 3};
  std::vector<double> x(10000, 2), y(x.size());
  std::transform(x.begin(), x.end(), y.begin(), [&](double at) {
    return coefficients[0] + at * (coefficients[1] + at * coefficients[2]);
  });
  std::printf("%g\n", y.back());
  return y.back() != 17;
}
