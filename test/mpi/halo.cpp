// The calls are invokes, and the requests are copied into a container.
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

static void exchange(double *__restrict u, int n, int other, MPI_Request *requests) {
  MPI_Request request;
  MPI_Irecv(u, 1, MPI_DOUBLE, other, 0, MPI_COMM_WORLD, &request);
  requests[0] = request;
  MPI_Isend(u + n - 2, 1, MPI_DOUBLE, other, 0, MPI_COMM_WORLD, &request);
  requests[1] = request;
}

int main(int argc, char **argv) {
  int rank, n = std::atoi(argv[2]), steps = std::atoi(argv[3]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::vector<double> first(n, rank + 1), second(n);
  std::vector<MPI_Request> pending(2);
  double *u = first.data(), *v = second.data();
  MPI_Request *requests = pending.data();
  for (int step = 0; step < steps; step++) {
    exchange(u, n, 1 - rank, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 1; i < n - 1; i++)
      v[i] = 0.25 * (u[i - 1] + u[i + 1]) + i;
    for (int i = 1; i < n - 1; i++)
      u[i] += 0.5 * v[i];
  }
  if (rank == 0)
    std::fwrite(u, sizeof *u, n, stdout);
  MPI_Finalize();
}
