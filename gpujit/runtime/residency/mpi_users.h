/* What the loaded executable and libraries do with MPI, as far as their dynamic symbols show. */
#ifndef GPURT_MPI_USERS_H
#define GPURT_MPI_USERS_H

#include <stdbool.h>

/* Whether a function lies in one of MPI's own libraries, and no other code can have given a call
 * of it a way to further memory: a window, an error handler, a wrapper, or shared memory. */
bool gpurt_isPlainMpi(void (*function)(void));

#endif
