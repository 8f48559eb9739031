// Loops over containers, in functions that may throw.
#include <numeric>
#include <vector>

#include "harness.h"

static double vectors(int n, int m, double *a, double *b) {
  std::vector<double> x(a, a + n), y(b, b + n);
  double sum = 0;
#pragma omp parallel
  for (int step = 0; step < m; step++) {
#pragma omp for
    for (std::size_t i = 0; i < x.size(); i++)
      x[i] += y.at(i);
#pragma omp master
    if (step == 1)
      printf("%d\n", omp_get_num_threads() == omp_get_max_threads());
  }
#pragma omp parallel for reduction(+ : sum)
  for (std::size_t i = 0; i < x.size(); i++)
    sum += x[i];
  return sum;
}

int main(int, char **arguments) {
  static const Case cases[] = {CASE(vectors)};
  return runCase(cases, arguments);
}
