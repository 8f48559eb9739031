/* The cost model's constants, all of them. Times are nanoseconds. The file that POLLY_COSTS names
 * replaces any of them, and calibrate-py writes such a file. */
#ifndef GPURT_COSTS_H
#define GPURT_COSTS_H

#define GPURT_COSTS(COST)                                                                         \
  /* One CPU core, at its best: */                                                                \
  COST(cpu_operation, 0.08) /* a vectorised load or operation on cached data */                   \
  COST(cpu_division, 0.6)   /* a division or a square root */                                     \
  COST(cpu_call, 5.5)       /* exp, sin and the like */                                           \
  COST(cpu_chained, 0.7)    /* an operation that waits for the iteration before */                \
  COST(cpu_strided, 0.9)    /* an access to another line of a large array in every iteration */   \
  /* The GPU: */                                                                                  \
  COST(gpu_operation, 0.003) /* with the whole device at work */                                  \
  COST(gpu_serial, 8)        /* in one thread's own loop */                                       \
  COST(launch, 4000)                                                                              \
  COST(region, 20000) /* beginning one, and waiting for its end */                                \
  COST(copy, 10000)   /* in one direction, whatever the size */                                   \
  COST(byte, 0.05)                                                                                \
  /* Once in a process: */                                                                        \
  COST(context, 500e6) /* the driver, its context and the staging buffers */                      \
  COST(kernels, 150e6) /* compiling one region's PTX */                                           \
  /* How many times over a cost must have been forgone before it is paid on the chance that the   \
   * program goes on. One that ends just then has lost that fraction of its time. */              \
  COST(patience, 10)

typedef struct {
#define MEMBER(name, value) double name;
  GPURT_COSTS(MEMBER)
#undef MEMBER
} Costs;

const Costs *gpurt_costs(void);

#endif
