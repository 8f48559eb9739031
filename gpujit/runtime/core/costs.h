/* The cost model's constants, all of them. Times are nanoseconds. The file that POLLY_COSTS names
 * replaces any of them, and calibrate-py writes such a file. */
#ifndef GPURT_COSTS_H
#define GPURT_COSTS_H

#include <stdbool.h>

#define GPURT_COSTS(COST)                                                                         \
  /* One CPU core, at its best: */                                                                \
  COST(cpu_operation, 0.08) /* a vectorised load or operation on cached data */                   \
  COST(cpu_division, 0.6)   /* a division or a square root */                                     \
  COST(cpu_call, 5.5)       /* exp, sin and the like */                                           \
  COST(cpu_chained, 0.7)    /* an operation that waits for the iteration before */                \
  COST(cpu_strided, 0.9)    /* an access to another line of a large array in every iteration */   \
  COST(cpu_byte, 0.04)      /* a byte of its arrays, beyond what the largest caches hold */       \
  COST(cpu_bus_byte, 0.006) /* the same with all cores at work */                                 \
  /* An H100, from which card.c derives the figures of other cards: */                            \
  COST(gpu_operation, 0.003) /* with the whole device at work, and bound by its memory */         \
  COST(gpu_double, 0.00006)  /* a double-precision instruction, with the whole device at work */  \
  COST(gpu_serial, 8)        /* an operation in one thread's own loop */                          \
  COST(launch, 4000)                                                                              \
  COST(region, 20000) /* beginning one, and waiting for its end */                                \
  COST(copy, 10000)   /* in one direction, whatever the size */                                   \
  COST(byte, 0.05)                                                                                \
  /* Once in a process: */                                                                        \
  COST(context, 500e6) /* the driver, its context and the staging buffers */                      \
  COST(kernels, 150e6) /* compiling one region's PTX */                                           \
  /* The share of those two that repeated calls must have forgone before a second thread takes    \
   * them on. */                                                                                  \
  COST(warm_up, 0.2)                                                                              \
  /* The same share of the context for loops that run on several cores. The thread takes one from \
   * them, and a program that ends just then should lose no more than a tenth of its time. */     \
  COST(team_warm_up, 3)                                                                           \
  /* How many times over a cost must have been forgone before the program waits for it, on the    \
   * chance that it goes on. One that ends just then has lost that fraction of its time. */       \
  COST(patience, 10)

typedef struct {
#define MEMBER(name, value) double name;
  GPURT_COSTS(MEMBER)
#undef MEMBER
} Costs;

typedef struct {
#define MEMBER(name, value) bool name;
  GPURT_COSTS(MEMBER)
#undef MEMBER
} GivenCosts;

static inline double gpurt_copyTime(const Costs *costs, double bytes) {
  return bytes > 0 ? costs->copy + bytes * costs->byte : 0;
}

const Costs *gpurt_costs(void);
/* Which of them come from the file. */
const GivenCosts *gpurt_givenCosts(void);

#endif
