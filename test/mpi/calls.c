/* In each step, regions change two arrays before and after one use of MPI on small parts of them.
 *
 * Usage: calls CASE SIZE STEPS. Rank 0 writes every rank's arrays to standard output. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "other.h"

enum { PIECE = 4, MOST_RANKS = 4, FAR = 100 };
#define WORLD MPI_COMM_WORLD
#define APART __attribute__((noinline))

double *a, *b;
int n, rank, ranks, before, after;

APART static void stir(int n, double *x, double *y) {
  for (int i = 0; i < n; i++) {
    x[i] = 0.5 * x[i] + 0.25 * y[i] + i;
    y[i] = 0.75 * y[i] - 0.125 * x[i];
  }
}

/* Its range holds the cells from FAR on, of which it touches only every 64th. */
APART static void stir_around(int n, double *x) {
  for (int i = 0; i < n / 64; i++)
    x[64 * i] += 1;
}

APART static void count_pieces(int *counts, int *places, int n, int ranks) {
  for (int i = 0; i < n; i++) {
    counts[i] = 1 + i % PIECE;
    places[i] = PIECE * (ranks - 1 - i);
  }
}

static void rooted(int root) {
  MPI_Bcast(a + 8, PIECE, MPI_DOUBLE, root, WORLD);
  MPI_Reduce(a + 20, b + 20, PIECE, MPI_DOUBLE, MPI_MAX, root, WORLD);
  MPI_Reduce(rank == root ? MPI_IN_PLACE : a + 30, a + 30, 2, MPI_DOUBLE, MPI_MIN, root, WORLD);
  MPI_Gather(a + 40, PIECE, MPI_DOUBLE, rank == root ? b + 40 : NULL, PIECE,
             rank == root ? MPI_DOUBLE : MPI_DATATYPE_NULL, root, WORLD);
  MPI_Scatter(a + 60, PIECE, MPI_DOUBLE, rank == root ? MPI_IN_PLACE : b + 60, PIECE,
              rank == root ? MPI_DATATYPE_NULL : MPI_DOUBLE, root, WORLD);
}

static void among_all(void) {
  MPI_Allreduce(a, b + 1, PIECE, MPI_DOUBLE, MPI_MAX, WORLD);
  MPI_Allreduce(MPI_IN_PLACE, a + 10, 2, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
  MPI_Scan(a + 20, b + 20, PIECE, MPI_DOUBLE, MPI_MIN, WORLD);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, a + 40, PIECE, MPI_DOUBLE, WORLD);
  MPI_Alltoall(a + 60, 8 * PIECE, MPI_BYTE, b + 60, 8 * PIECE, MPI_BYTE, WORLD);
  MPI_Sendrecv_replace(b + 80, PIECE, MPI_INT64_T, after, 0, before, 0, WORLD, MPI_STATUS_IGNORE);
}

/* A kernel makes the counts and the displacements. */
static void uneven(int root, int *counts, int *places) {
  int own = 1 + rank % PIECE, same[MOST_RANKS] = {own, own, own, own};
  count_pieces(counts, places, n, ranks);
  MPI_Gatherv(a, own, MPI_DOUBLE, b, rank == root ? counts : NULL, rank == root ? places : NULL,
              MPI_DOUBLE, root, WORLD);
  MPI_Scatterv(a + 20, counts, places, MPI_DOUBLE, b + 20, own, MPI_DOUBLE, root, WORLD);
  MPI_Allgatherv(a + 40, own, MPI_DOUBLE, b + 40, counts, places, MPI_DOUBLE, WORLD);
  MPI_Alltoallv(a + 60, counts, places, MPI_DOUBLE, b + 60, same, places, MPI_DOUBLE, WORLD);
}

static void pending_collectives(int root) {
  MPI_Request requests[3];
  MPI_Ibcast(a + FAR, PIECE, MPI_DOUBLE, root, WORLD, &requests[0]);
  MPI_Iallreduce(MPI_IN_PLACE, a + FAR + 8, PIECE, MPI_DOUBLE, MPI_MAX, WORLD, &requests[1]);
  MPI_Ibarrier(WORLD, &requests[2]);
  stir_around(n, a);
  for (int left = 3, count, which[3]; left; left -= count)
    MPI_Waitsome(3, requests, &count, which, MPI_STATUSES_IGNORE);
}

/* The cells that a message does not fill keep the values that only the device had. */
static void short_message(void) {
  MPI_Status status;
  int count;
  MPI_Sendrecv(a, 1, MPI_DOUBLE, after, 0, b, PIECE, MPI_DOUBLE, before, 0, WORLD, &status);
  MPI_Get_count(&status, MPI_DOUBLE, &count);
  MPI_Recv(b + 8, count, MPI_DOUBLE, MPI_PROC_NULL, 0, WORLD, &status);
}

/* The message cannot arrive until the region has copied the buffer to the device. */
static void send_late(void) {
  stir_around(n, a);
  MPI_Barrier(WORLD);
  MPI_Send(b, PIECE, MPI_DOUBLE, after, 0, WORLD);
}

static void failed_test(void) {
  MPI_Request request, copy;
  int done;
  MPI_Irecv(a + FAR, PIECE, MPI_DOUBLE, before, 0, WORLD, &request);
  copy = request;
  MPI_Test(&copy, &done, MPI_STATUS_IGNORE);
  send_late();
  while (!done)
    MPI_Test(&copy, &done, MPI_STATUS_IGNORE);
}

static void foreign_request(void) {
  MPI_Request request;
  receive_elsewhere(a + FAR, PIECE, before, &request);
  send_late();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void foreign_wait(void) {
  MPI_Request request;
  MPI_Irecv(a + FAR, PIECE, MPI_DOUBLE, before, 0, WORLD, &request);
  send_late();
  wait_elsewhere(&request);
}

static void add_last_cell(void *in, void *out, int *count, MPI_Datatype *type) {
  for (int i = 0; i < *count; i++)
    ((double *)out)[i] = ((double *)in)[i] + ((double *)out)[i] + b[n - 1];
}

int main(int argc, char **argv) {
  /* The case "threads" is "barrier" in a program whose threads may all call MPI. */
  int has_threads = !strcmp(argv[1], "threads"), level;
  MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &level);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  before = (rank + ranks - 1) % ranks, after = (rank + 1) % ranks;
  n = atoi(argv[2]);
  int steps = atoi(argv[3]), *counts = calloc(n, sizeof(int)), *places = calloc(n, sizeof(int));
  a = malloc(2 * n * sizeof *a), b = a + n;
  for (int i = 0; i < 2 * n; i++)
    a[i] = (i * 37 + rank * 11) % 101 / 7.0;
  int chosen = 0;
  const char *cases[] = {"rooted",      "among-all",       "uneven",       "pending", "short",
                         "failed-test", "foreign-request", "foreign-wait", "operation", "barriers",
                         "error",       "barrier"};
  while (strcmp(cases[chosen], has_threads ? "barrier" : argv[1]))
    chosen++;
  MPI_Op operation;
  MPI_Op_create(add_last_cell, 0, &operation);
  /* No other file can reach this array, so the residence outlasts a call of one. */
  double seen = 0, *own = calloc(n, sizeof *own);
  begin_elsewhere(a, n);

  for (int step = 0; step < steps; step++) {
    stir(n, a, b);
    switch (chosen) {
    case 0: rooted(step % ranks); break;
    case 1: among_all(); break;
    case 2: uneven(step % ranks, counts, places); break;
    case 3: pending_collectives(step % ranks); break;
    case 4: short_message(); break;
    case 5: failed_test(); break;
    case 6: foreign_request(); break;
    case 7:
      /* MPI gives the second request the handle that the first has had. */
      foreign_wait();
      MPI_Request request;
      receive_elsewhere(a + FAR + 8, PIECE, before, &request);
      send_late();
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      break;
    case 8: MPI_Allreduce(MPI_IN_PLACE, a, PIECE, MPI_DOUBLE, operation, WORLD); break;
    case 9:
      /* The other rank has its turn between the barriers. */
      MPI_Barrier(WORLD);
      if (rank == step % ranks)
        seen += visit_elsewhere(after);
      MPI_Barrier(WORLD);
      break;
    case 10: MPI_Send(a, 1, MPI_DOUBLE, ranks, 0, WORLD); break;
    case 11: MPI_Barrier(WORLD); break;
    }
    stir(n, b, a);
    for (int i = 0, end = n; i < end; i++)
      own[i] += i;
  }

  a[0] += seen + own[1] + end_elsewhere();
  double *all = malloc(ranks * 2 * n * sizeof *all);
  MPI_Gather(a, 2 * n, MPI_DOUBLE, all, 2 * n, MPI_DOUBLE, 0, WORLD);
  if (rank == 0)
    fwrite(all, sizeof *all, ranks * 2 * n, stdout);
  MPI_Op_free(&operation);
  MPI_Finalize();
}
