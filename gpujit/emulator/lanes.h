/* Runs the threads of resident blocks on fibers, each until it has to wait for another. */
#ifndef GPUEMU_LANES_H
#define GPUEMU_LANES_H

#include "grid.h"

/* Runs `count` blocks to their end. Each comes as a PollyThread that lacks only the thread index
 * and the operations. Errors leave through gpuemu_throw. */
void gpuemu_runLanes(const Launch *launch, const PollyThread *blocks, unsigned count);
/* Cleans up after gpuemu_runLanes was left by an error. */
void gpuemu_abandonLanes(void);

/* The thread being run, or null, for error reports. */
extern const PollyThread *volatile gpuemu_running;

/* The state of the generator behind every shuffled order. */
extern uint64_t gpuemu_random_state;

static inline uint64_t gpuemu_random(void) {
  return gpuemu_random_state = gpuemu_random_state * 6364136223846793005u + 1442695040888963407u;
}

static inline uint32_t gpuemu_randomBelow(uint32_t bound) {
  return (uint32_t)((gpuemu_random() >> 32) * bound >> 32);
}

#endif
