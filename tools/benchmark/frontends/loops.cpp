#include <span>

class Matrix {
public:
  Matrix(std::size_t size, double *cells) : size_(size), cells_(cells, size * size) {}
  double &operator()(std::size_t i, std::size_t j) const { return cells_[i * size_ + j]; }
  std::size_t size() const { return size_; }

private:
  std::size_t size_;
  std::span<double> cells_;
};

static void multiply(const Matrix &c, const Matrix &a, const Matrix &b) {
  for (std::size_t i = 0; i < c.size(); ++i)
    for (std::size_t j = 0; j < c.size(); ++j) {
      double sum = 0;
      for (std::size_t k = 0; k < a.size(); ++k)
        sum += a(i, k) * b(k, j);
      c(i, j) = sum;
    }
}

static void sweep(const Matrix &b, const Matrix &a) {
  for (std::size_t i = 1; i + 1 < a.size(); ++i)
    for (std::size_t j = 1; j + 1 < a.size(); ++j)
      b(i, j) = 0.2 * (a(i, j) + a(i - 1, j) + a(i + 1, j) + a(i, j - 1) + a(i, j + 1));
}

static void smooth(int steps, const Matrix &u, const Matrix &v) {
  for (int t = 0; t < steps; ++t) {
    sweep(v, u);
    sweep(u, v);
  }
}

extern "C" void product(int n, double *c, double *a, double *b) {
  multiply(Matrix(n, c), Matrix(n, a), Matrix(n, b));
}

extern "C" void stencil(int n, int steps, double *u, double *v) {
  smooth(steps, Matrix(n, u), Matrix(n, v));
}
