! Elastic waves in layered ground: velocities and stresses on a staggered grid, with a point source,
! a sponge at the edges and one receiver.
!
!   seismic POINTS STEPS
module ground
  implicit none
  integer, parameter :: dp = kind(1d0)
  real(dp), parameter :: courant = 0.2_dp
  integer :: n
  real(dp), allocatable, dimension(:, :) :: vx, vz, sxx, szz, sxz, lambda, mu, buoyancy, sponge
contains
  subroutine set_up()
    integer :: i, k
    allocate (vx(0:n + 1, 0:n + 1), source=0.0_dp)
    allocate (vz, sxx, szz, sxz, lambda, mu, buoyancy, sponge, source=vx)
    do k = 1, n
      do i = 1, n
        mu(i, k) = merge(1.0_dp, 2.0_dp, k < n/2 + i/8)
        lambda(i, k) = 1.5_dp*mu(i, k)
        buoyancy(i, k) = 1/(1 + 0.5_dp*k/n)
        sponge(i, k) = 1 - 1e-4_dp*max(0, 20 - min(i, k, n + 1 - i, n + 1 - k))**2
      end do
    end do
  end subroutine

  subroutine move()
    integer :: i, k
    do k = 1, n
      do i = 1, n
        vx(i, k) = vx(i, k) + courant*buoyancy(i, k) &
                   *(sxx(i, k) - sxx(i - 1, k) + sxz(i, k) - sxz(i, k - 1))
        vz(i, k) = vz(i, k) + courant*buoyancy(i, k) &
                   *(sxz(i + 1, k) - sxz(i, k) + szz(i, k + 1) - szz(i, k))
      end do
    end do
  end subroutine

  subroutine strain()
    integer :: i, k
    real(dp) :: exx, ezz
    do k = 1, n
      do i = 1, n
        exx = courant*(vx(i + 1, k) - vx(i, k))
        ezz = courant*(vz(i, k) - vz(i, k - 1))
        sxx(i, k) = sxx(i, k) + lambda(i, k)*(exx + ezz) + 2*mu(i, k)*exx
        szz(i, k) = szz(i, k) + lambda(i, k)*(exx + ezz) + 2*mu(i, k)*ezz
        sxz(i, k) = sxz(i, k) + courant*mu(i, k)*(vx(i, k + 1) - vx(i, k) + vz(i, k) - vz(i - 1, k))
      end do
    end do
  end subroutine

  subroutine absorb(field)
    real(dp), intent(inout) :: field(0:, 0:)
    field(1:n, 1:n) = field(1:n, 1:n)*sponge(1:n, 1:n)
  end subroutine
end module

program seismic
  use, intrinsic :: iso_fortran_env, only: error_unit
  use ground
  implicit none
  character(20) :: word
  integer :: step, steps
  real(dp) :: started, finished, phase, loudest

  call get_command_argument(1, word)
  read (word, *) n
  call get_command_argument(2, word)
  read (word, *) steps
  call set_up()
  loudest = 0
  call cpu_time(started)
  do step = 1, steps
    phase = (step - 60)/20.0_dp
    vz(n/2, n/3) = vz(n/2, n/3) + phase/(1 + phase**2)**3
    call strain()
    call move()
    call absorb(vx)
    call absorb(vz)
    loudest = max(loudest, abs(vz(n/2 + n/16, n/3)))
    if (mod(step, 200) == 0 .or. step == steps) then
      print '(i6, 2es25.16e3)', step, loudest, sum(vx**2 + vz**2)
    end if
  end do
  call cpu_time(finished)
  write (error_unit, '(f8.3, a)') finished - started, ' s of CPU time'
end program
