#include "device/samples.h"

#include "core/process.h"

enum {
  FIRST_SAMPLES = 4, /* every call is timed until there have been so many */
  CPU_PERIOD = 16,
  GPU_PERIOD = 256, /* a sample makes the host wait for the kernels */
  /* A first call meets cold caches and unmapped pages, so it cannot raise an estimate. */
  TRUSTED_CPU_SAMPLES = 2,
  TRUSTED_GPU_SAMPLES = 3,
  /* A GPU that was slow may have been busy with other work. It gets another call once the CPU has
   * worked for this many times as long as that would take. */
  RETRY_FACTOR = 100
};

/* In nanoseconds: too short to time, and too long for a first launch's delays to explain. */
static const double least_timed = 4e3, long_call = 50e6;

typedef struct {
  Correction *correction; /* null if nothing is being timed */
  double estimate;
  uint64_t start, end;
  bool is_tight;
} Sample;

static _Thread_local Sample cpu_sample, gpu_sample;

SizeClass *gpurt_sizeClass(Account *account, double on_cpu) {
  unsigned number = 0;
  for (double top = 4 * least_timed; on_cpu >= top && number < SIZE_CLASSES - 1; top *= 4)
    number++;
  return &account->sizes[number];
}

static double factorOf(const Correction *correction, uint32_t trusted) {
  uint32_t samples = correction->samples;
  double ratio = samples ? correction->least_ratio : 1;
  return samples >= trusted ? ratio : gpurt_smaller(ratio, 1);
}

double gpurt_cpuFactor(const SizeClass *size) { return factorOf(&size->cpu, TRUSTED_CPU_SAMPLES); }

double gpurt_gpuFactor(const SizeClass *size, double on_gpu) {
  return factorOf(&size->gpu, on_gpu * size->gpu.least_ratio > long_call ? 1 : TRUSTED_GPU_SAMPLES);
}

static bool isDue(Correction *correction, uint32_t period) {
  uint32_t calls = correction->calls++;
  return calls < FIRST_SAMPLES || calls % period == 0;
}

/* Threads that race here lose a sample at worst. */
static void record(const Sample *sample) {
  Correction *correction = sample->correction;
  float ratio = (float)((double)(sample->end - sample->start) / sample->estimate);
  if (!sample->is_tight && ratio >= 1)
    return;
  if (!correction->samples || ratio < correction->least_ratio)
    correction->least_ratio = ratio;
  correction->samples++;
}

void gpurt_beginCpuSample(SizeClass *size, double on_cpu, double on_gpu, bool is_tight) {
  double slowness = gpurt_gpuFactor(size, on_gpu);
  if (slowness > 1 && (double)(size->untried += gpurt_wholeTime(on_cpu * gpurt_cpuFactor(size))) >
                          RETRY_FACTOR * on_gpu * slowness)
    size->gpu.samples = size->gpu.calls = 0;
  if (on_cpu >= least_timed && isDue(&size->cpu, CPU_PERIOD))
    cpu_sample = (Sample){&size->cpu, on_cpu, gpurt_nanoseconds(), 0, is_tight};
}

void gpurt_endCpuSample(bool is_tight) {
  Sample *sample = &cpu_sample;
  if (!sample->correction)
    return;
  sample->end = gpurt_nanoseconds();
  sample->is_tight &= is_tight;
  record(sample);
  sample->correction = NULL;
}

void gpurt_beginGpuSample(SizeClass *size, double on_gpu) {
  size->untried = 0;
  if (on_gpu > 0 && isDue(&size->gpu, GPU_PERIOD))
    gpu_sample = (Sample){&size->gpu, on_gpu, 0, 0, true};
}

bool gpurt_isSamplingGpu(void) { return gpu_sample.correction != NULL; }

/* The emulator's times say nothing about a GPU's. */
void gpurt_sampleLaunch(const Device *device) {
  if (gpu_sample.correction && !gpu_sample.start && !device->driver->emulated)
    gpu_sample.start = gpurt_nanoseconds();
}

void gpurt_sampleCompletion(void) {
  if (gpu_sample.start)
    gpu_sample.end = gpurt_nanoseconds();
}

void gpurt_endGpuSample(bool is_valid) {
  if (is_valid && gpu_sample.end)
    record(&gpu_sample);
  gpu_sample = (Sample){0};
}
