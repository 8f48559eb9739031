#include <array>
#include <complex>
#include <span>
#include <vector>

class Matrix {
public:
  Matrix(std::size_t rows, std::size_t columns)
      : rows_(rows), columns_(columns), cells_(rows * columns) {}
  double &operator()(std::size_t i, std::size_t j) { return cells_[i * columns_ + j]; }
  double operator()(std::size_t i, std::size_t j) const { return cells_[i * columns_ + j]; }
  std::size_t rows() const { return rows_; }
  std::size_t columns() const { return columns_; }
  std::vector<double> &cells() { return cells_; }

private:
  std::size_t rows_, columns_;
  std::vector<double> cells_;
};

struct Particle {
  double x, y, vx, vy;
};

using Square = std::array<std::array<double, 40>, 40>;

void product(Matrix &c, const Matrix &a, const Matrix &b);
void stencil(Matrix &out, const Matrix &in);
void row_sums(std::vector<double> &sums, const Matrix &a);
long integer_sum(const std::vector<int> &values);
void axpy(std::vector<double> &y, double a, const std::vector<double> &x);
void scale(std::span<double> values, double factor);
void squares(std::vector<double> &out, const std::vector<double> &in, double shift);
std::vector<double> sum_of_two(const std::vector<double> &a, const std::vector<double> &b);
void differences(std::vector<double> &out, const std::vector<double> &in);
void transpose(Square &out, const Square &in);
void clamp_all(std::vector<double> &values, double low, double high);
long count_positive(const std::vector<double> &values);
long dot(std::span<const int> a, std::span<const int> b);
void advance(std::vector<Particle> &particles, double dt);
std::vector<double> matrix_vector(const Matrix &a, const std::vector<double> &x);
void diffuse(std::vector<double> &u, int steps);
void rotate(std::span<std::complex<double>> z, std::complex<double> shift);
int largest(const std::vector<int> &values);
void add_rows(std::vector<std::vector<double>> &a, const std::vector<double> &row);
