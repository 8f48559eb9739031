/* Two fields diffuse on a grid that is cut into strips, one for each rank.
 *
 * Usage: stencil EXCHANGE SIZE STEPS. Rank 0 writes every rank's cells to standard output. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIELDS = 2 };
enum { SENDRECV, BLOCKING, OVERLAPPED, POLLED, PACKED, COLUMN_TYPE, PERSISTENT };
static const char *const exchanges[] = {"sendrecv", "blocking",    "overlapped", "polled",
                                        "packed",   "column-type", "persistent"};

/* Other files could reach these, as they can in most programs. */
double *grid, *change, *outgoing, *incoming;
int n, rank, ranks, before, after;

#define AT(a, f, i, j) (a)[((long)(f) * (n + 2) + (i)) * (n + 2) + (j)]

static void differences(int n, int first, int last, const double *u, double *d) {
  for (int f = 0; f < FIELDS; f++)
    for (int i = first; i <= last; i++)
      for (int j = 1; j <= n; j++)
        AT(d, f, i, j) = AT(u, f, i - 1, j) + AT(u, f, i + 1, j) + AT(u, f, i, j - 1) +
                         AT(u, f, i, j + 1) - 4 * AT(u, f, i, j);
}

static void advance(int n, int first, int last, double *u, const double *d) {
  for (int f = 0; f < FIELDS; f++)
    for (int i = first; i <= last; i++)
      for (int j = 1; j <= n; j++)
        AT(u, f, i, j) += 0.2 * AT(d, f, i, j);
}

static void pack(int n, const double *u, double *columns) {
  for (int f = 0; f < FIELDS; f++)
    for (int i = 0; i < n; i++) {
      columns[f * n + i] = AT(u, f, i + 1, 1);
      columns[(FIELDS + f) * n + i] = AT(u, f, i + 1, n);
    }
}

static void unpack(int n, double *u, const double *columns) {
  for (int f = 0; f < FIELDS; f++)
    for (int i = 0; i < n; i++) {
      AT(u, f, i + 1, 0) = columns[f * n + i];
      AT(u, f, i + 1, n + 1) = columns[(FIELDS + f) * n + i];
    }
}

static void sendrecv_rows(double *u) {
  for (int f = 0; f < FIELDS; f++) {
    MPI_Sendrecv(&AT(u, f, 1, 1), n, MPI_DOUBLE, before, 0, &AT(u, f, n + 1, 1), n, MPI_DOUBLE,
                 after, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&AT(u, f, n, 1), n, MPI_DOUBLE, after, 1, &AT(u, f, 0, 1), n, MPI_DOUBLE, before,
                 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

static void shift(double *from, double *to, int target, int source) {
  MPI_Status status;
  for (int turn = 0; turn < 2; turn++)
    if (turn == rank % 2)
      MPI_Send(from, n, MPI_DOUBLE, target, 0, MPI_COMM_WORLD);
    else
      MPI_Recv(to, n, MPI_DOUBLE, source, 0, MPI_COMM_WORLD, &status);
}

static void receive_rows(double *u, MPI_Request *requests) {
  for (int f = 0; f < FIELDS; f++) {
    MPI_Irecv(&AT(u, f, n + 1, 1), n, MPI_DOUBLE, after, 0, MPI_COMM_WORLD, requests++);
    MPI_Irecv(&AT(u, f, 0, 1), n, MPI_DOUBLE, before, 1, MPI_COMM_WORLD, requests++);
  }
}

static void send_rows(double *u, MPI_Request *requests) {
  for (int f = 0; f < FIELDS; f++) {
    MPI_Isend(&AT(u, f, 1, 1), n, MPI_DOUBLE, before, 0, MPI_COMM_WORLD, requests++);
    MPI_Isend(&AT(u, f, n, 1), n, MPI_DOUBLE, after, 1, MPI_COMM_WORLD, requests++);
  }
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  before = (rank + ranks - 1) % ranks, after = (rank + 1) % ranks;
  int exchange = 0, steps = atoi(argv[3]);
  while (strcmp(exchanges[exchange], argv[1]))
    exchange++;
  n = atoi(argv[2]);
  int cells = FIELDS * (n + 2) * (n + 2), side = FIELDS * n;
  grid = malloc(cells * sizeof *grid), change = calloc(cells, sizeof *change);
  outgoing = calloc(2 * side, sizeof *outgoing), incoming = calloc(2 * side, sizeof *incoming);
  for (int i = 0; i < cells; i++)
    grid[i] = (i * 37 + rank * 11) % 101 / 7.0;

  MPI_Request requests[4 * FIELDS], lasting[2];
  MPI_Datatype column;
  MPI_Type_vector(n, 1, n + 2, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  MPI_Recv_init(&AT(grid, 1, 0, 1), n, MPI_DOUBLE, before, 2, MPI_COMM_WORLD, &lasting[0]);
  MPI_Send_init(&AT(grid, 1, n, 1), n, MPI_DOUBLE, after, 2, MPI_COMM_WORLD, &lasting[1]);
  double total = 0, waited = 0;
  for (int step = 0; step < steps; step++) {
    if (exchange == SENDRECV) {
      sendrecv_rows(grid);
    } else if (exchange == BLOCKING) {
      for (int f = 0; f < FIELDS; f++) {
        shift(&AT(grid, f, 1, 1), &AT(grid, f, n + 1, 1), before, after);
        shift(&AT(grid, f, n, 1), &AT(grid, f, 0, 1), after, before);
      }
    } else if (exchange == OVERLAPPED || exchange == POLLED) {
      /* The rows between the fields are pending while regions read and write all around them. No
       * message can arrive before the barrier. */
      receive_rows(grid, requests);
      differences(n, 2, n - 1, grid, change);
      advance(n, 3, n - 2, grid, change);
      MPI_Barrier(MPI_COMM_WORLD);
      send_rows(grid, requests + 2 * FIELDS);
      advance(n, 2, n - 1, grid, change);
      waited -= MPI_Wtime();
      for (int left = 4 * FIELDS; exchange == POLLED && left;) {
        int which, done;
        MPI_Testany(4 * FIELDS, requests, &which, &done, MPI_STATUS_IGNORE);
        left -= done;
      }
      MPI_Waitall(4 * FIELDS, requests, MPI_STATUSES_IGNORE);
      waited += MPI_Wtime();
    } else if (exchange == PACKED) {
      MPI_Irecv(incoming + side, side, MPI_DOUBLE, after, 0, MPI_COMM_WORLD, &requests[0]);
      MPI_Irecv(incoming, side, MPI_DOUBLE, before, 1, MPI_COMM_WORLD, &requests[1]);
      pack(n, grid, outgoing);
      MPI_Isend(outgoing, side, MPI_DOUBLE, before, 0, MPI_COMM_WORLD, &requests[2]);
      MPI_Isend(outgoing + side, side, MPI_DOUBLE, after, 1, MPI_COMM_WORLD, &requests[3]);
      MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
      unpack(n, grid, incoming);
      for (int i = 2; i < 4; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    } else if (exchange == COLUMN_TYPE) {
      MPI_Irecv(&AT(grid, 0, 1, 0), 1, column, before, 0, MPI_COMM_WORLD, &requests[0]);
      advance(n, 1, n, grid, change);
      MPI_Barrier(MPI_COMM_WORLD);
      MPI_Send(&AT(grid, 0, 1, n), 1, column, after, 0, MPI_COMM_WORLD);
      MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    } else {
      MPI_Start(&lasting[0]);
      advance(n, 1, n, grid, change);
      MPI_Barrier(MPI_COMM_WORLD);
      MPI_Start(&lasting[1]);
      advance(n, 2, n - 1, grid, change);
      MPI_Waitall(2, lasting, MPI_STATUSES_IGNORE);
    }
    differences(n, 1, n, grid, change);
    advance(n, 1, n, grid, change);
    double probe = AT(grid, 1, 1, 1);
    MPI_Allreduce(MPI_IN_PLACE, &probe, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    total += probe;
  }

  double *all = rank ? NULL : malloc(ranks * cells * sizeof *all);
  MPI_Gather(grid, cells, MPI_DOUBLE, all, cells, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  if (all) {
    fwrite(all, sizeof *all, ranks * cells, stdout);
    printf("%a %d\n", total, waited >= 0);
  }
  MPI_Request_free(&lasting[0]), MPI_Request_free(&lasting[1]);
  MPI_Type_free(&column);
  MPI_Finalize();
}
