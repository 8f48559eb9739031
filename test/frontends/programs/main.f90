program main
  use iso_c_binding
  use loops
  implicit none
  interface
    subroutine fill_doubles(x, count) bind(c)
      import
      type(*) :: x(*)
      integer(c_size_t), value :: count
    end subroutine
    subroutine fill_integers(x, count) bind(c)
      import
      type(*) :: x(*)
      integer(c_size_t), value :: count
    end subroutine
    subroutine report(name, length, result, bytes) bind(c)
      import
      character(c_char) :: name(*)
      type(*) :: result(*)
      integer(c_size_t), value :: length, bytes
    end subroutine
  end interface
  real(8) :: a(37, 21), b(21, 45), c(37, 45), d(37, 21), e(21, 37), x(300), y(300)
  integer :: p(300), q(300)
  complex(8) :: z(100)
  type(particle) :: particles(100)
  type(mesh) :: grid

  allocate (field(0:30, -2:20), source(0:30, -2:20), grid%h(31, 23))
  grid%nx = 31
  grid%ny = 23
  call fill_doubles(a, size(a, kind=8)); call fill_doubles(b, size(b, kind=8))
  call fill_doubles(d, size(d, kind=8)); call fill_doubles(x, 300_8); call fill_doubles(y, 300_8)
  call fill_doubles(field, 713_8); call fill_doubles(source, 713_8); call fill_doubles(grid%h, 713_8)
  call fill_doubles(z, 200_8); call fill_doubles(particles, 400_8)
  call fill_integers(p, 300_8); call fill_integers(q, 300_8)

  call product(37, 45, 21, c, a, b); call show("product", c, sizeof(c))
  call stencil(d, a); call show("stencil", d, sizeof(d))
  call row_sums(y(1:37), a); call show("row_sums", y, sizeof(y))
  call show("integer_sum", [integer_sum(300, p)], 4_8)
  call axpy(y, 0.3d0, x); call show("axpy", y, sizeof(y))
  call outer(c, x(1:37), y(1:45)); call show("outer", c, sizeof(c))
  call relax(0.1d0); call show("relax", field, 713 * 8_8)
  call differences(300, y, x); call show("differences", y, sizeof(y))
  call clip(y); call show("clip", y, sizeof(y))
  call turn(e, a); call show("turn", e, sizeof(e))
  call show("count_positive", [count_positive(x)], 4_8)
  call show("dot", [dot(p, q)], 4_8)
  call advance(particles, 0.01d0); call show("advance", particles, 3200_8)
  call matrix_vector(30, 21, a, 37, x, y); call show("matrix_vector", y, sizeof(y))
  call diffuse(y, 3); call show("diffuse", y, sizeof(y))
  call smooth_all(y, x); call show("smooth_all", y, sizeof(y))
  call raise(grid, 0.2d0); call show("raise", grid%h, 713 * 8_8)
  call rotate(100, z, (0.6d0, 0.8d0)); call show("rotate", z, sizeof(z))
  call red_sweep(298, y); call show("red_sweep", y, sizeof(y))
  call stencil(d(1:37:2, 21:1:-1), a(3:21, :)); call show("sections", d, sizeof(d))
  call spread_of(a, d, y(1:3)); call show("spread_of", y, sizeof(y))
  call mark(x, 0d0, y); call show("mark", y, sizeof(y))
  call mark(x, 9d0); call show("absent", y, sizeof(y))
contains
  subroutine show(name, result, bytes)
    character(*) :: name
    type(*) :: result(*)
    integer(8) :: bytes
    call report(name, len(name, kind=8), result, bytes)
  end subroutine
end program
