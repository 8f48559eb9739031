/* The MPI library that the program has loaded, if it has MPICH's ABI or Open MPI's.
 *
 * The runtime does not link against it, and looks up the few functions that it asks. */
#ifndef GPURT_MPI_LIBRARY_H
#define GPURT_MPI_LIBRARY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "GPUJIT.h"

/* One language's binding of the library. */
typedef struct {
  const struct MpiLibrary *library;
  bool is_fortran;
  size_t request_bytes, status_bytes;
  intptr_t null_request;
  const void *in_place;
} MpiBinding;

/* Returns false unless the call goes to such a library, and touches only what its arguments and
 * its requests name. */
bool gpurt_findMpi(const PollyMpiCall *call, MpiBinding *found);

/* These take a handle as the binding passes it. The first two take any value. */

/* The extent of a predefined datatype, and -1 for any other. */
int64_t gpurt_mpiExtent(const MpiBinding *mpi, intptr_t datatype);
bool gpurt_isPredefinedMpiOperation(const MpiBinding *mpi, intptr_t operation);
/* Returns false for an inter-communicator. */
bool gpurt_mpiPlace(const MpiBinding *mpi, intptr_t communicator, int *rank, int *size);

#endif
