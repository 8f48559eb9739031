#include "transfer/masks.h"

#include <stdatomic.h>
#include <string.h>

#include "alloc/pool.h"
#include "core/process.h"
#include "device/kernel.h"
#include "device/thread.h"
#include "transfer/streaming_copy.h"

enum { BLOCK_THREADS = 256, WORD_CELLS = 64 };

/* Each thread compares 8 cells, by the first and last 4 bytes of each, and writes one byte. */
static const char ptx[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry gpurt_mask(.param .u64 now, .param .u64 before, .param .u64 mask,\n"
    "                           .param .u64 bytes, .param .u64 cell) {\n"
    "  .reg .pred %p; .reg .b32 %block, %thread, %bits, %bit, %x, %y;\n"
    "  .reg .b64 %i, %at, %a, %b, %now, %before, %bytes, %cell;\n"
    "  mov.u32 %block, %ctaid.x; mov.u32 %x, %ntid.x; mov.u32 %thread, %tid.x;\n"
    "  cvt.u64.u32 %i, %thread; mad.wide.u32 %i, %block, %x, %i;\n"
    "  ld.param.u64 %now, [now]; ld.param.u64 %before, [before];\n"
    "  ld.param.u64 %bytes, [bytes]; ld.param.u64 %cell, [cell];\n"
    "  mul.lo.u64 %at, %i, %cell; shl.b64 %at, %at, 3;\n"
    "  mov.u32 %bits, 0; mov.u32 %bit, 1;\n"
    "NEXT:\n"
    "  setp.ge.u64 %p, %at, %bytes; @%p bra DONE;\n"
    "  add.u64 %a, %now, %at; add.u64 %b, %before, %at;\n"
    "  ld.u32 %x, [%a]; ld.u32 %y, [%b]; setp.ne.u32 %p, %x, %y;\n"
    "  add.u64 %a, %a, %cell; add.u64 %b, %b, %cell;\n"
    "  ld.u32 %x, [%a+-4]; ld.u32 %y, [%b+-4]; setp.ne.or.u32 %p, %x, %y, %p;\n"
    "  @%p or.b32 %bits, %bits, %bit;\n"
    "  add.u64 %at, %at, %cell; shl.b32 %bit, %bit, 1;\n"
    "  setp.lt.u32 %p, %bit, 256; @%p bra NEXT;\n"
    "DONE:\n"
    "  ld.param.u64 %a, [mask]; add.u64 %a, %a, %i; st.u8 [%a], %bits;\n"
    "  ret;\n}\n";

static void twin(void **params, PollyThread *thread) {
  const char *now = *(char **)params[0], *before = *(char **)params[1];
  size_t bytes = *(size_t *)params[3], cell = *(size_t *)params[4];
  size_t i = (size_t)thread->block_index[0] * BLOCK_THREADS + thread->thread_index[0];
  unsigned bits = 0;
  for (size_t bit = 0, at = 8 * i * cell; bit < 8 && at < bytes; bit++, at += cell)
    bits |= (unsigned)(memcmp(now + at, before + at, cell) != 0) << bit;
  (*(unsigned char **)params[2])[i] = (unsigned char)bits;
}

static const PollyKernelVariant variant = {ptx, twin, 50, 0};
static const uint32_t param_bytes[] = {8, 8, 8, 8, 8};
static const PollyKernel kernel = {"gpurt_mask", &variant, param_bytes, 1, 5, 0};

/* Null if the device will not have it. */
static CUfunction kernelFor(Device *device) {
  PollyGPUFunction *known = device->mask_kernel;
  if (!known) {
    char why[MESSAGE_BYTES];
    uint64_t start = gpurt_nanoseconds();
    PollyGPUFunction *loaded = gpurt_tryKernel(device, &kernel, why);
    gpurt_countStartup(start);
    if (atomic_compare_exchange_strong(&device->mask_kernel, &known, loaded))
      known = loaded;
    else if (loaded)
      gpurt_unloadKernel(loaded);
  }
  return known && known->module ? known->function : NULL;
}

void gpurt_unloadMaskKernel(Device *device) {
  PollyGPUFunction *function = atomic_exchange(&device->mask_kernel, NULL);
  if (function)
    gpurt_unloadKernel(function);
}

typedef struct {
  Transfer transfer;
  char *host;
  CUdeviceptr now, mask;
  size_t cell;
} Masked;

/* A piece's part of the mask goes behind it, in whole words. */
static bool fetch(const Transfer *transfer, const Piece *piece, char *why) {
  const Masked *masked = (const Masked *)transfer;
  const Driver *driver = transfer->device->driver;
  size_t words = (piece->bytes - 1) / transfer->granule + 1;
  return TRY(driver, why, cuMemcpyDtoHAsync, piece->buffer, masked->now + piece->at, piece->bytes,
             NULL) &&
         TRY(driver, why, cuMemcpyDtoHAsync, piece->buffer + piece->bytes,
             masked->mask + piece->at / transfer->granule * 8, words * 8, NULL);
}

/* Copies each run of marked cells at once. */
static void storeMarked(const Transfer *transfer, const Piece *piece, size_t skip, size_t bytes) {
  const Masked *masked = (const Masked *)transfer;
  char *host = masked->host + piece->at;
  size_t run = skip, end = skip; /* where the run that is yet to be copied starts and ends */
  for (size_t at = skip; at < skip + bytes; at += transfer->granule) {
    uint64_t word;
    memcpy(&word, piece->buffer + piece->bytes + at / transfer->granule * 8, 8);
    while (word) {
      uint64_t carried = word + (word & -word); /* clears the lowest run, and sets the next bit */
      size_t first = at + (size_t)__builtin_ctzll(word) * masked->cell;
      if (first != end) {
        gpurt_copyUncached(host + run, piece->buffer + run, end - run);
        run = first;
      }
      end = at + (size_t)(carried ? __builtin_ctzll(carried) : WORD_CELLS) * masked->cell;
      word &= carried;
    }
  }
  gpurt_copyUncached(host + run, piece->buffer + run, end - run);
}

StagingOutcome gpurt_stageByMask(Device *device, char *host, CUdeviceptr now, CUdeviceptr before,
                                 size_t bytes, size_t cell) {
  if (!gpurt_suitsMask(bytes, cell) || bytes % cell || (now | before) % 4)
    return STAGING_DECLINED;
  char why[MESSAGE_BYTES];
  size_t blocks = (bytes / cell - 1) / (8 * BLOCK_THREADS) + 1;
  CUfunction function = kernelFor(device);
  Block *mask =
      function ? gpurt_takeBlock(device, MEMORY_DEVICE, blocks * BLOCK_THREADS, why) : NULL;
  if (!mask)
    return STAGING_DECLINED;
  Masked masked = {{device, bytes, WORD_CELLS * cell, 1, fetch, storeMarked, false},
                   host,
                   now,
                   gpurt_addressIn(mask, 0),
                   cell};
  StagingOutcome outcome = STAGING_DECLINED;
  if (TRY(device->driver, why, cuLaunchKernel, function, (unsigned)blocks, 1, 1, BLOCK_THREADS, 1,
          1, 0, NULL, (void *[]){&now, &before, &masked.mask, &bytes, &cell}, NULL))
    outcome =
        CALL(device, cuStreamSynchronize, NULL) ? gpurt_stage(&masked.transfer) : STAGING_FAILED;
  gpurt_returnBlock(mask);
  return outcome;
}
