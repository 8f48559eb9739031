#include "lines.h"

#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

/* The processor fetches ahead only within a page, so it reads several pages faster than one. */
enum { LINE_BYTES = 64, PAGE_BYTES = 4096, BAND_BYTES = 4 * PAGE_BYTES };

void gpurt_fillBuffer(char *buffer, const char *from, size_t bytes) {
  size_t done = 0;
#ifdef __x86_64__
  for (; done + BAND_BYTES <= bytes; done += BAND_BYTES)
    for (size_t first = done; first < done + PAGE_BYTES; first += LINE_BYTES)
      for (size_t line = first; line < first + BAND_BYTES; line += PAGE_BYTES) {
        __builtin_prefetch(from + line + 4 * LINE_BYTES);
#pragma GCC unroll 4
        for (size_t at = line; at < line + LINE_BYTES; at += sizeof(__m128i))
          _mm_stream_si128((void *)(buffer + at), _mm_loadu_si128((const void *)(from + at)));
      }
  _mm_sfence();
#endif
  memcpy(buffer + done, from + done, bytes - done);
}
