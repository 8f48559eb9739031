// Loops as C++ programmers write them. main.cpp calls each.
#include "loops.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

void product(Matrix &c, const Matrix &a, const Matrix &b) {
  for (std::size_t i = 0; i < c.rows(); ++i)
    for (std::size_t j = 0; j < c.columns(); ++j) {
      double sum = 0;
      for (std::size_t k = 0; k < a.columns(); ++k)
        sum += a(i, k) * b(k, j);
      c(i, j) = sum;
    }
}

void stencil(Matrix &out, const Matrix &in) {
  for (std::size_t i = 1; i + 1 < in.rows(); ++i)
    for (std::size_t j = 1; j + 1 < in.columns(); ++j)
      out(i, j) = 0.2 * (in(i, j) + in(i - 1, j) + in(i + 1, j) + in(i, j - 1) + in(i, j + 1));
}

void row_sums(std::vector<double> &sums, const Matrix &a) {
  for (std::size_t i = 0; i < a.rows(); ++i) {
    sums[i] = 0;
    for (std::size_t j = 0; j < a.columns(); ++j)
      sums[i] += a(i, j);
  }
}

long integer_sum(const std::vector<int> &values) {
  long sum = 0;
  for (int value : values)
    sum += value;
  return sum;
}

void axpy(std::vector<double> &y, double a, const std::vector<double> &x) {
  for (std::size_t i = 0; i < y.size(); ++i)
    y[i] += a * x[i];
}

void scale(std::span<double> values, double factor) {
  for (auto &value : values)
    value *= factor;
}

void squares(std::vector<double> &out, const std::vector<double> &in, double shift) {
  std::transform(in.begin(), in.end(), out.begin(), [&](double x) { return x * x + shift; });
}

std::vector<double> sum_of_two(const std::vector<double> &a, const std::vector<double> &b) {
  std::vector<double> sum(a.size());
  std::transform(a.begin(), a.end(), b.begin(), sum.begin(), std::plus<>());
  return sum;
}

void differences(std::vector<double> &out, const std::vector<double> &in) {
  for (std::size_t i = 1; i < in.size(); ++i)
    out.at(i - 1) = in.at(i) - in.at(i - 1);
}

void transpose(Square &out, const Square &in) {
  for (std::size_t i = 0; i < in.size(); ++i)
    for (std::size_t j = 0; j < in[i].size(); ++j)
      out[j][i] = in[i][j];
}

void clamp_all(std::vector<double> &values, double low, double high) {
  std::for_each(values.begin(), values.end(), [=](double &x) { x = std::clamp(x, low, high); });
}

long count_positive(const std::vector<double> &values) {
  return std::count_if(values.begin(), values.end(), [](double x) { return x > 0; });
}

long dot(std::span<const int> a, std::span<const int> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0L);
}

void advance(std::vector<Particle> &particles, double dt) {
  for (auto &p : particles) {
    p.x += p.vx * dt;
    p.y += p.vy * dt;
  }
}

std::vector<double> matrix_vector(const Matrix &a, const std::vector<double> &x) {
  std::vector<double> y(a.rows());
  for (std::size_t i = 0; i < a.rows(); ++i)
    for (std::size_t j = 0; j < a.columns(); ++j)
      y[i] += a(i, j) * x[j];
  return y;
}

void diffuse(std::vector<double> &u, int steps) {
  std::vector<double> next(u);
  for (int t = 0; t < steps; ++t) {
    for (std::size_t i = 1; i < u.size() - 1; ++i)
      next[i] = u[i] + 0.25 * (u[i - 1] - 2 * u[i] + u[i + 1]);
    u.swap(next);
  }
}

void rotate(std::span<std::complex<double>> z, std::complex<double> shift) {
  for (std::size_t i = 0; i < z.size(); ++i)
    z[i] = std::conj(z[i]) * 0.5 + shift;
}

int largest(const std::vector<int> &values) {
  int best = values.front();
  for (auto it = values.begin(); it != values.end(); ++it)
    best = std::max(best, *it);
  return best;
}

void add_rows(std::vector<std::vector<double>> &a, const std::vector<double> &row) {
  for (std::size_t i = 0; i < a.size(); ++i)
    for (std::size_t j = 0; j < a[i].size(); ++j)
      a[i][j] += row[j];
}
