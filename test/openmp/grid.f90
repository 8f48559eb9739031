! Takes the name of a case, which it ignores, the size and the number of steps.
module grid
  implicit none
  real(8), allocatable :: u(:, :), v(:, :)
contains
  subroutine copy_back(n)
    integer :: n, i, j
    !$omp do schedule(dynamic)
    do j = 2, n - 1
      do i = 2, n - 1
        u(i, j) = v(i, j)
      end do
    end do
  end subroutine

  subroutine step(n, peak)
    integer :: n, i, j, k
    real(8) :: peak, near(4)
    !$omp parallel do collapse(2) private(near, k) num_threads(3) if(n > 8)
    do j = 2, n - 1
      do i = 2, n - 1
        do k = 1, 3
          near(k) = u(i + k - 2, j - 1) + u(i + k - 2, j + 1)
        end do
        v(i, j) = 0.125d0 * (near(1) + near(3)) + 0.25d0 * near(2)
      end do
    end do
    !$omp parallel
    call copy_back(n)
    !$omp single
    peak = 0
    !$omp end single
    !$omp do reduction(max:peak) schedule(static, 2)
    do j = 1, n
      peak = max(peak, u(3, j))
    end do
    !$omp end parallel
  end subroutine
end module

program main
  use grid
  implicit none
  integer :: n, steps, i, j
  real(8) :: peak
  character(16) :: word
  call get_command_argument(2, word)
  read (word, *) n
  call get_command_argument(3, word)
  read (word, *) steps
  allocate (u(n, n), v(n, n))
  !$omp parallel do
  do j = 1, n
    do i = 1, n
      u(i, j) = mod(7 * i + 3 * j, 11)
    end do
  end do
  peak = 0
  do i = 1, steps
    call step(n, peak)
  end do
  print '(z17)', peak, u
end program
