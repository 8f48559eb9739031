/* WINDOW, HANDLER, WRAPPER and REPLACEMENT each give calls of MPI a way to the whole array. */
#include "other.h"

static double *kept, seen;
static int last;

void receive_elsewhere(double *buffer, int count, int source, MPI_Request *request) {
  MPI_Irecv(buffer, count, MPI_DOUBLE, source, 0, MPI_COMM_WORLD, request);
}

void wait_elsewhere(MPI_Request *request) { MPI_Wait(request, MPI_STATUS_IGNORE); }

#ifdef WINDOW
static MPI_Win window;
#elif defined HANDLER
static void handle(MPI_Comm *communicator, int *code, ...) { seen += kept[last]++; }
#elif defined WRAPPER
int MPI_Send(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
  seen += kept[last]++;
  return PMPI_Barrier(comm);
}
#elif defined REPLACEMENT
int MPI_Barrier(MPI_Comm comm) { return seen += kept[last]++, MPI_SUCCESS; }
#endif

void begin_elsewhere(double *array, int count) {
  kept = array, last = count - 1;
#ifdef WINDOW
  MPI_Win_create(array, count * sizeof *array, sizeof *array, MPI_INFO_NULL, MPI_COMM_WORLD,
                 &window);
#elif defined HANDLER
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(handle, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
#endif
}

double visit_elsewhere(int rank) {
  double value = 1;
#ifdef WINDOW
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
  MPI_Get(&value, 1, MPI_DOUBLE, rank, last, 1, MPI_DOUBLE, window);
  MPI_Put(kept, 1, MPI_DOUBLE, rank, last - 1, 1, MPI_DOUBLE, window);
  MPI_Win_unlock(rank, window);
#endif
  return value;
}

double end_elsewhere(void) {
#ifdef WINDOW
  MPI_Win_free(&window);
#endif
  return seen;
}
