#include "core/transfer_log.h"

#include <execinfo.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/observation.h"
#include "core/stats.h"

/* The frames reach from this file through the runtime to a few of the program's. */
enum { MOST_FRAMES = 12, MOST_ARRAYS = 256, NAME_BYTES = 64 };

/* The copies of the arrays of one name that one site has caused. */
typedef struct Row {
  struct Row *next;
  char name[NAME_BYTES];
  struct {
    uint64_t to_device, to_host, copies;
  } books[BOOKS];
} Row;

/* A call stack, or else a region. Sites are never freed, and outlive their modules. */
typedef struct Site {
  struct Site *next;
  struct Key {
    Place region;
    uintptr_t is_first_use; /* the region fetches an array that no line has made stale */
    void *frames[MOST_FRAMES];
  } key;
  struct Frame {
    char *object;
    uintptr_t address; /* as in that file */
  } frames[MOST_FRAMES];
  Row *rows;
} Site;

typedef struct {
  uintptr_t start, end;
  uint64_t last_use;
  Site *invalidator[BOOKS];
  char name[NAME_BYTES];
} Array;

/* Under LOCK_STATS. */
static Site *sites;
static Array arrays[MOST_ARRAYS];
static size_t array_count;
static uint64_t use_count;

static _Thread_local Place blamed;

void gpurt_blameRegion(PollyRegion *region) {
  if (gpurt_isObserved())
    blamed = region ? gpurt_placeOf(region) : (Place){0};
}

/* ---- Sites ---- */

static int findObject(struct dl_phdr_info *info, size_t size, void *wanted) {
  (void)size;
  struct Frame *frame = wanted;
  uintptr_t address = frame->address - info->dlpi_addr;
  for (const ElfW(Phdr) *each = info->dlpi_phdr; each < info->dlpi_phdr + info->dlpi_phnum; each++)
    if (each->p_type == PT_LOAD && address - each->p_vaddr < each->p_memsz) {
      frame->object = realpath(*info->dlpi_name ? info->dlpi_name : "/proc/self/exe", NULL);
      frame->address = address;
      return 1;
    }
  return 0;
}

static Site *findSite(const struct Key *key) {
  gpurt_lock(LOCK_STATS);
  Site *site = sites;
  while (site && memcmp(&site->key, key, sizeof *key) != 0)
    site = site->next;
  gpurt_unlock(LOCK_STATS);
  return site;
}

/* Null without memory. The dynamic linker has locks of its own, so ours is not held here. Two
 * threads may both add a site, and the report adds them up. */
static Site *currentSite(bool is_first_use) {
  struct Key key = {.region = blamed, .is_first_use = is_first_use};
  if (!blamed.function)
    backtrace(key.frames, MOST_FRAMES);
  Site *site = findSite(&key);
  if (site || !(site = calloc(1, sizeof *site)))
    return site;
  site->key = key;
  for (int i = 0; i < MOST_FRAMES && key.frames[i]; i++) {
    site->frames[i].address = (uintptr_t)key.frames[i] - 1; /* within the call */
    dl_iterate_phdr(findObject, &site->frames[i]);
  }
  gpurt_lock(LOCK_STATS);
  site->next = sites;
  sites = site;
  gpurt_unlock(LOCK_STATS);
  return site;
}

static void count(Site *site, const char *name, Book book, size_t to_device, size_t to_host) {
  if (!site)
    return;
  Row *row = site->rows;
  while (row && strcmp(row->name, name) != 0)
    row = row->next;
  if (!row) {
    if (!(row = calloc(1, sizeof *row)))
      return;
    strcpy(row->name, name);
    row->next = site->rows;
    site->rows = row;
  }
  row->books[book].to_device += to_device;
  row->books[book].to_host += to_host;
  row->books[book].copies++;
}

/* ---- Arrays ---- */

static bool overlaps(const Array *array, uintptr_t start, uintptr_t end) {
  return array->start < end && start < array->end;
}

/* Returns the array that holds the start of a range, or an unnamed one, and where their common
 * part ends. Arrays that were allocated side by side cross the bus as one range. */
static const Array *leadingArray(uintptr_t start, uintptr_t *end) {
  static const Array unknown;
  for (const Array *array = arrays; array < arrays + array_count; array++) {
    if (overlaps(array, start, start + 1)) {
      *end = array->end < *end ? array->end : *end;
      return array;
    }
    if (overlaps(array, start, *end))
      *end = array->start;
  }
  return &unknown;
}

/* A new array takes the place of the one that has gone unused for longest. */
static Array *arrayFor(uintptr_t start, uintptr_t end) {
  Array *oldest = arrays;
  for (Array *array = arrays; array < arrays + array_count; array++) {
    if (overlaps(array, start, end)) {
      array->start = start < array->start ? start : array->start;
      array->end = end > array->end ? end : array->end;
      return array;
    }
    oldest = array->last_use < oldest->last_use ? array : oldest;
  }
  Array *array = array_count < MOST_ARRAYS ? &arrays[array_count++] : oldest;
  *array = (Array){.start = start, .end = end};
  return array;
}

void gpurt_logUses(const PollyRegion *region, const PollyUse *uses, uint32_t count) {
  if (!gpurt_isObserved())
    return;
  bool has_names = __atomic_load_n(&region->flags, __ATOMIC_RELAXED) & POLLY_REGION_NAMES_USES;
  const char *name = has_names ? region->function : "";
  gpurt_lock(LOCK_STATS);
  for (const PollyUse *use = uses; use < uses + count; use++) {
    name += has_names ? strlen(name) + 1 : 0;
    if (use->bytes <= 0)
      continue;
    Array *array = arrayFor((uintptr_t)use->start, (uintptr_t)use->start + (uintptr_t)use->bytes);
    array->last_use = ++use_count;
    /* The name of a library's variable, or a description, does not replace the programmer's. */
    if ((use->written_bytes > 0 && !strchr("(_", *name)) || !*array->name)
      snprintf(array->name, NAME_BYTES, "%s", name);
  }
  gpurt_unlock(LOCK_STATS);
}

bool gpurt_isLogged(uintptr_t start, uintptr_t end) {
  bool is_logged = false;
  gpurt_lock(LOCK_STATS);
  for (const Array *array = arrays; array < arrays + array_count; array++)
    is_logged |= overlaps(array, start, end);
  gpurt_unlock(LOCK_STATS);
  return is_logged;
}

void gpurt_logRelease(uintptr_t start, uintptr_t end) {
  if (!gpurt_isObserved())
    return;
  gpurt_lock(LOCK_STATS);
  for (size_t i = array_count; i-- > 0;)
    if (start <= arrays[i].start && arrays[i].end <= end)
      arrays[i] = arrays[--array_count];
  gpurt_unlock(LOCK_STATS);
}

/* ---- Copies ---- */

static void logCopy(Book book, uintptr_t start, uintptr_t end, bool is_to_device) {
  if (!gpurt_isObserved())
    return;
  Site *here = currentSite(is_to_device);
  gpurt_lock(LOCK_STATS);
  for (uintptr_t next; start < end; start = next) {
    next = end;
    const Array *array = leadingArray(start, &next);
    Site *cause = is_to_device && array->invalidator[book] ? array->invalidator[book] : here;
    count(cause, array->name, book, is_to_device * (next - start), !is_to_device * (next - start));
  }
  gpurt_unlock(LOCK_STATS);
}

void gpurt_logCopyIn(Book book, uintptr_t start, uintptr_t end) { logCopy(book, start, end, true); }

void gpurt_logCopyOut(Book book, uintptr_t start, uintptr_t end) {
  logCopy(book, start, end, false);
}

void gpurt_logInvalidation(Book book, uintptr_t start, uintptr_t end) {
  if (!gpurt_isObserved())
    return;
  Site *here = currentSite(false);
  gpurt_lock(LOCK_STATS);
  for (Array *array = arrays; array < arrays + array_count; array++)
    if (overlaps(array, start, end))
      array->invalidator[book] = here;
  gpurt_unlock(LOCK_STATS);
}

/* ---- Output ---- */

static void writeRow(Json *json, const Row *row) {
  static const char *const keys[BOOKS] = {[MEASURED] = "measured", [FORECAST] = "forecast"};
  gpurt_jsonOpen(json, NULL, '{');
  gpurt_jsonString(json, "name", row->name);
  for (Book book = 0; book < BOOKS; book++) {
    gpurt_jsonOpen(json, keys[book], '[');
    gpurt_jsonCount(json, NULL, row->books[book].to_device);
    gpurt_jsonCount(json, NULL, row->books[book].to_host);
    gpurt_jsonCount(json, NULL, row->books[book].copies);
    gpurt_jsonClose(json, ']');
  }
  gpurt_jsonClose(json, '}');
}

static void writeSite(Json *json, const Site *site) {
  gpurt_jsonOpen(json, NULL, '{');
  const Place *region = &site->key.region;
  if (region->function) {
    gpurt_jsonString(json, "function", region->function);
    gpurt_jsonString(json, "file", region->file);
    gpurt_jsonCount(json, "line", region->line);
    gpurt_jsonCount(json, "column", region->column);
  }
  gpurt_jsonCount(json, "is_first_use", site->key.is_first_use);
  gpurt_jsonOpen(json, "frames", '[');
  for (const struct Frame *frame = site->frames; frame < site->frames + MOST_FRAMES; frame++)
    if (frame->object) {
      gpurt_jsonOpen(json, NULL, '[');
      gpurt_jsonString(json, NULL, frame->object);
      gpurt_jsonCount(json, NULL, frame->address);
      gpurt_jsonClose(json, ']');
    }
  gpurt_jsonClose(json, ']');
  gpurt_jsonOpen(json, "arrays", '[');
  for (const Row *row = site->rows; row; row = row->next)
    writeRow(json, row);
  gpurt_jsonClose(json, ']');
  gpurt_jsonClose(json, '}');
}

void gpurt_writeTransferLog(Json *json) {
  gpurt_lock(LOCK_STATS);
  gpurt_jsonOpen(json, "transfers", '[');
  for (const Site *site = sites; site; site = site->next)
    if (site->rows)
      writeSite(json, site);
  gpurt_jsonClose(json, ']');
  gpurt_unlock(LOCK_STATS);
}

void gpurt_restartTransferLogInChild(void) {
  for (Site *site = sites; site; site = site->next)
    for (Row *row = site->rows; row; row = row->next)
      memset(row->books, 0, sizeof row->books);
}
