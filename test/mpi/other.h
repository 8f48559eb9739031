/* What calls.c leaves to a file that the compiler does not see with it. */
#include <mpi.h>

void receive_elsewhere(double *buffer, int count, int source, MPI_Request *request);
void wait_elsewhere(MPI_Request *request);

void begin_elsewhere(double *array, int count);
double visit_elsewhere(int rank);
double end_elsewhere(void);
