#include <stdexcept>
#include <string_view>

#include "loops.hpp"

extern "C" void fill_doubles(void *, std::size_t);
extern "C" void fill_integers(void *, std::size_t);
extern "C" void report(const char *, std::size_t, const void *, std::size_t);

template <class T> static void show(std::string_view name, const T &result) {
  if constexpr (std::is_arithmetic_v<T>)
    report(name.data(), name.size(), &result, sizeof result);
  else
    report(name.data(), name.size(), result.data(), std::span(result).size_bytes());
}

template <class T> static T filled(T values) {
  fill_doubles(values.data(), std::span(values).size_bytes() / sizeof(double));
  return values;
}

static std::vector<double> vector(std::size_t size) { return filled(std::vector<double>(size)); }

static Matrix matrix(std::size_t rows, std::size_t columns) {
  Matrix result(rows, columns);
  result.cells() = vector(rows * columns);
  return result;
}

int main() {
  Matrix a = matrix(37, 21), b = matrix(21, 45), c = matrix(37, 45), d = matrix(37, 21);
  auto x = vector(300), y = vector(300), sums = vector(37), shorter = vector(100);
  std::vector<int> p(300), q(300);
  fill_integers(p.data(), 300);
  fill_integers(q.data(), 300);
  auto square = filled(Square()), turned = filled(Square());
  auto particles = filled(std::vector<Particle>(100));
  auto z = filled(std::vector<std::complex<double>>(100));
  std::vector<std::vector<double>> rows = {vector(50), vector(70)};

  product(c, a, b), show("product", c.cells());
  stencil(d, a), show("stencil", d.cells());
  row_sums(sums, a), show("row_sums", sums);
  show("integer_sum", integer_sum(p));
  axpy(y, 0.3, x), show("axpy", y);
  scale(y, 1.1), show("scale", y);
  squares(y, x, 0.1), show("squares", y);
  show("sum_of_two", sum_of_two(x, y));
  differences(y, x), show("differences", y);
  transpose(turned, square), show("transpose", turned);
  clamp_all(y, -0.5, 0.5), show("clamp_all", y);
  show("count_positive", count_positive(x));
  show("dot", dot(p, q));
  advance(particles, 0.01), show("advance", particles);
  show("matrix_vector", matrix_vector(a, vector(21)));
  diffuse(y, 3), show("diffuse", y);
  rotate(z, {0.1, 0.2}), show("rotate", z);
  show("largest", largest(p));
  add_rows(rows, x), show("add_rows", rows[1]);
  try {
    differences(shorter, x);
  } catch (const std::out_of_range &) {
    show("out_of_bounds", shorter);
  }
}
