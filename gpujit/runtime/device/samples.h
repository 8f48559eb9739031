/* Times some calls of each region on either side, and corrects the estimates by what it finds.
 *
 * Noise only ever adds time, so a correction is the least ratio of a time to its estimate. */
#ifndef GPURT_SAMPLES_H
#define GPURT_SAMPLES_H

#include "core/account.h"
#include "device/device.h"

/* The calls of a region that are about as large as one with this estimate for the CPU. */
SizeClass *gpurt_sizeClass(Account *account, double on_cpu);
/* What to multiply an estimate by. */
double gpurt_cpuFactor(const SizeClass *size);
double gpurt_gpuFactor(const SizeClass *size, double on_gpu);

/* The original loops are about to run. With a residence the host announces an empty access as they
 * end, and the sample `is_tight`. Announcing another access does not end it, since that may come
 * before OpenMP's threads start. Without a residence it lasts until the next region, copy, fill or
 * message, and is only an upper bound. */
void gpurt_beginCpuSample(SizeClass *size, double on_cpu, double on_gpu, bool is_tight);
void gpurt_endCpuSample(bool is_tight);

/* The region is about to be offloaded. A sample lasts from its first launch to its last wait. */
void gpurt_beginGpuSample(SizeClass *size, double on_gpu);
bool gpurt_isSamplingGpu(void);
void gpurt_sampleLaunch(const Device *device);
void gpurt_sampleCompletion(void);
void gpurt_endGpuSample(bool is_valid);

#endif
