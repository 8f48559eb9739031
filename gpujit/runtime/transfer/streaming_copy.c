#include "transfer/streaming_copy.h"

#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>

/* The processor fetches ahead only within a page, so it reads several pages faster than one. */
enum { LINE_BYTES = 64, PAGE_BYTES = 4096, BAND_BYTES = 4 * PAGE_BYTES, LEAST_BYTES = 2048 };

static inline void copyLine(char *to, const char *from) {
  __builtin_prefetch(from + 4 * LINE_BYTES);
#pragma GCC unroll 4
  for (size_t at = 0; at < LINE_BYTES; at += sizeof(__m128i))
    _mm_stream_si128((void *)(to + at), _mm_loadu_si128((const void *)(from + at)));
}
#endif

void gpurt_copyUncached(char *to, const char *from, size_t bytes) {
  size_t done = 0;
#ifdef __x86_64__
  if (bytes >= LEAST_BYTES) {
    done = -(uintptr_t)to % LINE_BYTES;
    memcpy(to, from, done);
    for (; done + BAND_BYTES <= bytes; done += BAND_BYTES)
      for (size_t first = done; first < done + PAGE_BYTES; first += LINE_BYTES)
        for (size_t at = first; at < first + BAND_BYTES; at += PAGE_BYTES)
          copyLine(to + at, from + at);
    for (; done + LINE_BYTES <= bytes; done += LINE_BYTES)
      copyLine(to + done, from + done);
    _mm_sfence();
  }
#endif
  memcpy(to + done, from + done, bytes - done);
}
