! Two fields diffuse on a grid that is cut into strips, one for each rank.
!
! Usage: stencil EXCHANGE SIZE STEPS. Rank 0 prints every rank's cells.
module strips
#ifdef WITH_MODULE
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer, parameter :: fields = 2
  integer :: n, rank, ranks, before, after
  real(8), allocatable :: grid(:, :, :), change(:, :, :), outgoing(:, :, :), incoming(:, :, :)
contains
  subroutine differences(first, last)
    integer, intent(in) :: first, last
    integer :: i, j, f
    do f = 1, fields
      do j = first, last
        do i = 1, n
          change(i, j, f) = grid(i - 1, j, f) + grid(i + 1, j, f) + grid(i, j - 1, f) &
                            + grid(i, j + 1, f) - 4 * grid(i, j, f)
        end do
      end do
    end do
  end subroutine

  subroutine advance(first, last)
    integer, intent(in) :: first, last
    grid(1:n, first:last, :) = grid(1:n, first:last, :) + 0.2d0 * change(1:n, first:last, :)
  end subroutine

  subroutine sendrecv_columns(u)
    real(8), intent(inout) :: u(0:, 0:, :)
    integer :: f, error, status(MPI_STATUS_SIZE)
    do f = 1, fields
      call mpi_sendrecv(u(1:n, 1, f), n, MPI_DOUBLE_PRECISION, before, 0, u(1:n, n + 1, f), n, &
                        MPI_DOUBLE_PRECISION, after, 0, MPI_COMM_WORLD, status, error)
      call mpi_sendrecv(u(1:n, n, f), n, MPI_REAL8, after, 1, u(1:n, 0, f), n, &
                        MPI_REAL8, before, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    end do
  end subroutine

  ! The columns between the fields are pending while regions read and write all around them.
  subroutine overlap_columns()
    integer :: f, error, requests(4, fields)
    do f = 1, fields
      call mpi_irecv(grid(1, n + 1, f), n, MPI_REAL8, after, 0, MPI_COMM_WORLD, requests(1, f), error)
      call mpi_irecv(grid(1, 0, f), n, MPI_REAL8, before, 1, MPI_COMM_WORLD, requests(2, f), error)
    end do
    call differences(2, n - 1)
    call advance(3, n - 2)
    call mpi_barrier(MPI_COMM_WORLD, error)
    do f = 1, fields
      call mpi_isend(grid(1, 1, f), n, MPI_REAL8, before, 0, MPI_COMM_WORLD, requests(3, f), error)
      call mpi_isend(grid(1, n, f), n, MPI_REAL8, after, 1, MPI_COMM_WORLD, requests(4, f), error)
    end do
    call advance(2, n - 1)
    call mpi_waitall(4 * fields, requests, MPI_STATUSES_IGNORE, error)
  end subroutine

  subroutine pack_rows()
    integer :: error, side, requests(4), statuses(MPI_STATUS_SIZE, 4)
    side = n * fields
    call mpi_irecv(incoming(:, :, 2), side, MPI_REAL8, after, 0, MPI_COMM_WORLD, requests(1), error)
    call mpi_irecv(incoming(:, :, 1), side, MPI_REAL8, before, 1, MPI_COMM_WORLD, requests(2), error)
    outgoing(:, :, 1) = grid(1, 1:n, :)
    outgoing(:, :, 2) = grid(n, 1:n, :)
    call mpi_isend(outgoing(:, :, 1), side, MPI_REAL8, before, 0, MPI_COMM_WORLD, requests(3), error)
    call mpi_isend(outgoing(:, :, 2), side, MPI_REAL8, after, 1, MPI_COMM_WORLD, requests(4), error)
    call mpi_waitall(4, requests, statuses, error)
    grid(0, 1:n, :) = incoming(:, :, 1)
    grid(n + 1, 1:n, :) = incoming(:, :, 2)
  end subroutine
end module

program stencil
  use strips
  implicit none
  character(20) :: exchange, word
  integer :: steps, step, error, i, j, f
  real(8) :: probe(1), total, began
  real(8), allocatable :: everything(:, :)

  call mpi_init(error)
  call mpi_comm_rank(MPI_COMM_WORLD, rank, error)
  call mpi_comm_size(MPI_COMM_WORLD, ranks, error)
  before = modulo(rank - 1, ranks)
  after = modulo(rank + 1, ranks)
  call get_command_argument(1, exchange)
  call get_command_argument(2, word)
  read (word, *) n
  call get_command_argument(3, word)
  read (word, *) steps
  allocate (grid(0:n + 1, 0:n + 1, fields), change(n, n, fields))
  allocate (outgoing(n, fields, 2), incoming(n, fields, 2), everything(size(grid), ranks))
  do concurrent(i=0:n + 1, j=0:n + 1, f=1:fields)
    grid(i, j, f) = modulo(i * 37 + j * 53 + f * 5 + rank * 11, 101) / 7d0
  end do

  total = 0
  do step = 1, steps
    began = mpi_wtime()
    if (exchange(1:1) == 's') call sendrecv_columns(grid)
    if (exchange(1:1) == 'o') call overlap_columns()
    if (exchange(1:1) == 'p') call pack_rows()
    call differences(1, n)
    call advance(1, n)
    probe = grid(1, 1, 2)
    call mpi_allreduce(MPI_IN_PLACE, probe, 1, MPI_REAL8, MPI_MAX, MPI_COMM_WORLD, error)
    total = total + probe(1)
  end do

  call mpi_gather(grid, size(grid), MPI_REAL8, everything, size(grid), MPI_REAL8, 0, &
                  MPI_COMM_WORLD, error)
  if (rank == 0) print '(z16)', everything, total
  call mpi_finalize(error)
end program
