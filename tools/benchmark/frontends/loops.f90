! Fortran sees each array transposed, so these give the results of the C versions.
subroutine product(n, c, a, b) bind(c)
  integer, value :: n
  real(8) :: c(n, n), a(n, n), b(n, n)
  integer :: i, j, k
  do i = 1, n
    do j = 1, n
      c(j, i) = 0
      do k = 1, n
        c(j, i) = c(j, i) + a(k, i) * b(j, k)
      end do
    end do
  end do
end subroutine

subroutine stencil(n, steps, u, v) bind(c)
  integer, value :: n, steps
  real(8) :: u(n, n), v(n, n)
  call smooth(steps, u, v)
contains
  subroutine smooth(steps, u, v)
    integer :: steps, t
    real(8) :: u(:, :), v(:, :)
    do t = 1, steps
      call sweep(v, u)
      call sweep(u, v)
    end do
  end subroutine

  subroutine sweep(b, a)
    real(8) :: b(:, :), a(:, :)
    integer :: i, j
    do i = 2, size(a, 2) - 1
      do j = 2, size(a, 1) - 1
        b(j, i) = 0.2d0 * (a(j, i) + a(j, i - 1) + a(j, i + 1) + a(j - 1, i) + a(j + 1, i))
      end do
    end do
  end subroutine
end subroutine
