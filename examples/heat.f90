! Lets heat spread from the middle of a plate. docs/frontends.md shows how to build it.
program heat
  implicit none
  real(8), allocatable :: old(:, :), new(:, :)
  allocate (old(101, 101), new(101, 101), source=0d0)
  old(51, 51) = 8
  call spread_heat(new, old)
  print "(f0.1)", new(50, 51)
  if (new(50, 51) /= 2) error stop
contains
  subroutine spread_heat(b, a)
    real(8), intent(inout) :: b(:, :)
    real(8), intent(in) :: a(:, :)
    integer :: i, j
    do concurrent(j = 2:size(a, 2) - 1, i = 2:size(a, 1) - 1)
      b(i, j) = (a(i - 1, j) + a(i + 1, j) + a(i, j - 1) + a(i, j + 1)) / 4
    end do
  end subroutine
end program
