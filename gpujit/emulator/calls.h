/* The emulator's driver calls. table.c wraps each in the lock and in the checks that all share. */
#ifndef GPUEMU_CALLS_H
#define GPUEMU_CALLS_H

#include "control.h"

#define X(name, suffix, parameters) CUresult gpuemu_##name parameters;
DRIVER_CALLS(X)
#undef X
CUresult gpuemu_bindTwin(CUfunction, const PollyKernel *, const PollyKernelVariant *);

bool gpuemu_hasContext(void);
CUdevice gpuemu_currentDevice(void);
/* The most shared memory that a block may ask for on the emulated architecture. */
unsigned gpuemu_sharedLimit(void);

#endif
