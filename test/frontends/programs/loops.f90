! Loops as Fortran programmers write them. main.f90 calls each.
module loops
  implicit none
  real(8), allocatable :: field(:, :), source(:, :)

  type particle
    real(8) :: x, y, vx, vy
  end type

  type mesh
    integer :: nx, ny
    real(8), allocatable :: h(:, :)
  end type
contains
  subroutine product(m, n, l, c, a, b)
    integer, intent(in) :: m, n, l
    real(8), intent(out) :: c(m, n)
    real(8), intent(in) :: a(m, l), b(l, n)
    integer :: i, j, k
    do j = 1, n
      do i = 1, m
        c(i, j) = 0
        do k = 1, l
          c(i, j) = c(i, j) + a(i, k) * b(k, j)
        end do
      end do
    end do
  end subroutine

  subroutine stencil(b, a)
    real(8), intent(inout) :: b(:, :)
    real(8), intent(in) :: a(:, :)
    integer :: i, j
    do j = 2, size(a, 2) - 1
      do i = 2, size(a, 1) - 1
        b(i, j) = 0.2d0 * (a(i, j) + a(i - 1, j) + a(i + 1, j) + a(i, j - 1) + a(i, j + 1))
      end do
    end do
  end subroutine

  subroutine row_sums(sums, a)
    real(8), intent(out) :: sums(:)
    real(8), intent(in) :: a(:, :)
    integer :: i, j
    do i = 1, size(a, 1)
      sums(i) = 0
      do j = 1, size(a, 2)
        sums(i) = sums(i) + a(i, j)
      end do
    end do
  end subroutine

  integer function integer_sum(n, values) result(total)
    integer, intent(in) :: n, values(n)
    integer :: i
    total = 0
    do i = 1, n
      total = total + values(i)
    end do
  end function

  subroutine axpy(y, a, x)
    real(8), intent(inout) :: y(:)
    real(8), intent(in) :: a, x(:)
    y = y + a * x
  end subroutine

  subroutine outer(a, x, y)
    real(8), intent(out) :: a(:, :)
    real(8), intent(in) :: x(:), y(:)
    integer :: i, j
    do concurrent(j = 1:size(a, 2), i = 1:size(a, 1))
      a(i, j) = x(i) * y(j)
    end do
  end subroutine

  subroutine relax(dt)
    real(8), intent(in) :: dt
    integer :: i, j
    do j = lbound(field, 2), ubound(field, 2)
      do i = lbound(field, 1), ubound(field, 1)
        field(i, j) = field(i, j) + dt * source(i, j)
      end do
    end do
  end subroutine

  subroutine differences(n, d, x)
    integer, intent(in) :: n
    real(8), intent(inout) :: d(n)
    real(8), intent(in) :: x(n)
    d(2:n - 1) = 0.5d0 * (x(3:n) - x(1:n - 2))
  end subroutine

  subroutine clip(x)
    real(8), intent(inout) :: x(:)
    where (x < 0) x = 0
  end subroutine

  subroutine turn(b, a)
    real(8), intent(out) :: b(:, :)
    real(8), intent(in) :: a(:, :)
    b = transpose(a)
  end subroutine

  integer function count_positive(x)
    real(8), intent(in) :: x(:)
    count_positive = count(x > 0)
  end function

  integer function dot(p, q)
    integer, intent(in) :: p(:), q(:)
    dot = sum(p * q)
  end function

  subroutine advance(particles, dt)
    type(particle), intent(inout) :: particles(:)
    real(8), intent(in) :: dt
    integer :: i
    do i = 1, size(particles)
      particles(i)%x = particles(i)%x + dt * particles(i)%vx
      particles(i)%y = particles(i)%y + dt * particles(i)%vy
    end do
  end subroutine

  subroutine matrix_vector(m, n, a, lda, x, y)
    integer :: m, n, lda, i, j
    real(8) :: a(lda, *), x(*), y(*), t
    do 20 j = 1, n
      t = x(j)
      do 10 i = 1, m
        y(i) = y(i) + t * a(i, j)
10    continue
20  continue
  end subroutine

  subroutine diffuse(u, steps)
    real(8), intent(inout) :: u(:)
    integer, intent(in) :: steps
    real(8), allocatable :: next(:)
    integer :: i, t, n
    n = size(u)
    allocate (next(n))
    do t = 1, steps
      do i = 2, n - 1
        next(i) = u(i) + 0.25d0 * (u(i - 1) - 2 * u(i) + u(i + 1))
      end do
      u(2:n - 1) = next(2:n - 1)
    end do
  end subroutine

  elemental real(8) function smooth(x)
    real(8), intent(in) :: x
    smooth = x**2 * (3 - 2 * x)
  end function

  subroutine smooth_all(y, x)
    real(8), intent(out) :: y(:)
    real(8), intent(in) :: x(:)
    y = smooth(x)
  end subroutine

  subroutine raise(grid, amount)
    type(mesh), intent(inout) :: grid
    real(8), intent(in) :: amount
    integer :: i, j
    do j = 1, grid%ny
      do i = 1, grid%nx
        grid%h(i, j) = max(grid%h(i, j) + amount, 0d0)
      end do
    end do
  end subroutine

  subroutine rotate(n, z, w)
    integer, intent(in) :: n
    complex(8), intent(inout) :: z(n)
    complex(8), intent(in) :: w
    integer :: i
    do i = 1, n
      z(i) = z(i) * w
    end do
  end subroutine

  subroutine red_sweep(n, u)
    integer, intent(in) :: n
    real(8), intent(inout) :: u(0:n + 1)
    integer :: i
    do i = n, 1, -2
      u(i) = 0.5d0 * (u(i - 1) + u(i + 1))
    end do
  end subroutine

  subroutine spread_of(a, b, r)
    real(8), intent(in) :: a(:, :), b(:, :)
    real(8), intent(out) :: r(3)
    r(1) = maxval(abs(a - b))
    r(2) = minval(a)
    r(3) = sum(a * b)
  end subroutine

  ! The descriptor of b is read only under a test of data, and may be absent.
  subroutine mark(a, limit, b)
    real(8), intent(in) :: a(:), limit
    real(8), intent(inout), optional :: b(:)
    integer :: i
    do i = 1, size(a)
      if (a(i) > limit) b(i) = 1
    end do
  end subroutine
end module
