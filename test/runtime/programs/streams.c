/* Buffers, streams, events and gates. */
#include <pthread.h>

#include "harness.h"

enum { N = 1000 };
#define LONG POLLY_ELEMENT('i', 8)

/* A failure ends the program as a careful one would, with the runtime's message. */
#define MUST(call) ((call) ? (fprintf(stderr, "%s\n", polly_lastError()), _Exit(1)) : (void)0)

static PollyGate *gate;
static long cells[N];

static void *produce(void *unused) {
  fill(cells, N);
  polly_signalGate(gate);
  return unused;
}

static void countRelease(void *count) { ++*(_Atomic int *)count; }

static void queueScaling(PollyStream *stream, const PollySlice *slice) {
  long n = (long)slice->count, step = 1;
  PollyArgument arguments[] = {
      {&slice->start, 8, slice->buffer}, {&slice->start, 8, NULL}, {&n, 8, NULL}, {&step, 8, NULL}};
  PollyGPUFunction *kernel = polly_getKernel(scale_ptx, "kernel");
  MUST(polly_queueKernel(stream, kernel, (unsigned[]){(n + 31) / 32, 1, 1}, (unsigned[]){32, 1, 1},
                         arguments, 4));
  polly_freeKernel(kernel);
}

/* All is queued, and the buffers are released, before another thread has made the input. */
SCENARIO(gated_kernel) {
  PollyStream *first, *second;
  PollyEvent *event;
  PollySlice host, device, result;
  _Atomic int releases = 0;
  int done;
  MUST(polly_createStream(&first, POLLY_SELECTED_DEVICE));
  MUST(polly_createStream(&second, POLLY_SELECTED_DEVICE));
  MUST(polly_createGate(&gate));
  MUST(polly_createEvent(&event));
  MUST(polly_registerBuffer(&host, cells, LONG, N, 0, countRelease, (void *)&releases));
  MUST(polly_allocateBuffer(&device, POLLY_SELECTED_DEVICE, POLLY_MEMORY_DEVICE, LONG, N, 0));
  MUST(polly_allocateBuffer(&result, POLLY_SELECTED_DEVICE, POLLY_MEMORY_PINNED, LONG, N, 0));
  CHECK(polly_queueWaitForEvent(first, event) == POLLY_ERROR_VALUE);
  CHECK(strstr(polly_lastError(), "polly_createGate"));

  MUST(polly_queueWaitForGate(first, gate));
  MUST(polly_queueCopy(first, &device, &host));
  queueScaling(first, &device);
  MUST(polly_recordEvent(first, event));
  MUST(polly_queueWaitForEvent(second, event));
  MUST(polly_queueCopy(second, &result, &device));
  polly_releaseBuffer(host.buffer);
  polly_releaseBuffer(device.buffer);
  MUST(polly_closeStream(first));
  MUST(polly_queryEvent(event, &done));
  CHECK(!done && releases == 0);

  pthread_t producer;
  pthread_create(&producer, NULL, produce, NULL);
  MUST(polly_synchronizeEvent(event));
  MUST(polly_synchronizeStream(second));
  CHECK(isScaled(result.start, N));
  pthread_join(producer, NULL);
  MUST(polly_closeStream(second));
  polly_releaseBuffer(result.buffer);
  polly_closeEvent(event);
  polly_closeGate(gate);
  printf("%d %ld %ld %ld\n", releases, COUNT("live_streams"), COUNT("live_registrations"),
         COUNT("live_events"));
}

SCENARIO(slices) {
  PollyStream *stream;
  PollySlice host, device, floats, part, other;
  MUST(polly_createStream(&stream, POLLY_SELECTED_DEVICE));
  MUST(polly_registerBuffer(&host, fill(cells, N), LONG, N, POLLY_READ_ONLY, NULL, NULL));
  MUST(polly_allocateBuffer(&device, POLLY_SELECTED_DEVICE, POLLY_MEMORY_DEVICE, LONG, N, 0));
  MUST(polly_allocateBuffer(&floats, POLLY_SELECTED_DEVICE, POLLY_MEMORY_DEVICE,
                            POLLY_ELEMENT('f', 8), N, 0));
  CHECK(polly_queueCopy(stream, &floats, &host) == POLLY_ERROR_TYPE);
  CHECK(polly_queueCopy(stream, &host, &device) == POLLY_ERROR_VALUE);
  CHECK(polly_slice(&part, &host, 1, N, 0) && polly_slice(&part, &host, SIZE_MAX, 2, 0));
  MUST(polly_slice(&part, &host, 1, 5, 0));
  CHECK(part.start == cells + 1 && part.flags == POLLY_READ_ONLY);
  CHECK(polly_queueCopy(stream, &device, &part) == POLLY_ERROR_VALUE);
  other = host, other.flags = 0;
  CHECK(polly_queueCopy(stream, &other, &device) == POLLY_ERROR_VALUE);
  other = host, other.start = cells + 1;
  CHECK(polly_queueCopy(stream, &device, &other) == POLLY_ERROR_VALUE);
  /* None of that has harmed the stream, which goes past several checkpoints here. */
  for (int i = 0; i < 70; i++)
    MUST(polly_queueCopy(stream, &device, &host));
  polly_releaseBuffer(host.buffer);
  polly_releaseBuffer(device.buffer);
  polly_releaseBuffer(floats.buffer);
  MUST(polly_closeStream(stream));
}
