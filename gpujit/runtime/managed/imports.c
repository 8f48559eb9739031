#include "managed/imports.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "alloc/chunks.h"
#include "alloc/early.h"
#include "core/allocator.h"
#include "core/caller.h"
#include "core/process.h"
#include "managed/managed.h"

#if defined __x86_64__
enum { LAZY_SLOT = R_X86_64_JUMP_SLOT };
#elif defined __aarch64__
enum { LAZY_SLOT = R_AARCH64_JUMP_SLOT };
#else
enum { LAZY_SLOT = -1 }; /* not supported */
#endif

enum { FREE, REALLOC, USABLE_SIZE, FUNCTION_COUNT };

/* glibc's reallocarray imports realloc. */
static const char *const names[FUNCTION_COUNT] = {"free", "realloc", "malloc_usable_size"};
static _Atomic(void *) originals[FUNCTION_COUNT];
static _Atomic unsigned long long loads_covered; /* the dynamic linker's count; 0 at first */
static atomic_bool impossible;

BEFORE_SANITIZERS static bool mayBeShared(const void *pointer) {
  return gpurt_isNearChunk(pointer) || gpurt_earlyBytes(pointer);
}

BEFORE_SANITIZERS static void ourFree(void *pointer) {
  if (!mayBeShared(pointer) || !gpurt_freeShared(pointer))
    ((void (*)(void *))originals[FREE])(pointer);
}

BEFORE_SANITIZERS static void *ourRealloc(void *pointer, size_t bytes) {
  if (mayBeShared(pointer) && gpurt_sharedBytes(pointer))
    return polly_reallocManaged(pointer, bytes);
  return ((void *(*)(void *, size_t))originals[REALLOC])(pointer, bytes);
}

static size_t ourUsableSize(void *pointer) {
  size_t bytes = gpurt_sharedBytes(pointer);
  return bytes ? bytes : ((size_t (*)(void *))originals[USABLE_SIZE])(pointer);
}

static void *const replacements[FUNCTION_COUNT] = {ourFree, ourRealloc, ourUsableSize};

typedef struct Object {
  uintptr_t base;
  const ElfW(Phdr) *headers;
  unsigned header_count;
  void *handle;
  struct Object *next;
  char name[];
} Object;

typedef struct {
  Object *first, **end;
  unsigned long long loads;
} Listing;

static int listObject(struct dl_phdr_info *info, size_t size, void *argument) {
  (void)size;
  Listing *listing = argument;
  Object *object = malloc(sizeof *object + strlen(info->dlpi_name) + 1);
  if (!object)
    return -1;
  *object = (Object){info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum, NULL, NULL};
  strcpy(object->name, info->dlpi_name);
  *listing->end = object;
  listing->end = &object->next;
  listing->loads = info->dlpi_adds;
  return 0;
}

/* Opening an object waits until another thread has finished loading it, and keeps it loaded. */
static void hold(Object *object) {
  struct link_map *map;
  void *handle = dlopen(*object->name ? object->name : NULL, RTLD_LAZY | RTLD_NOLOAD);
  if (handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 && map->l_addr == object->base)
    object->handle = handle;
  else if (handle)
    dlclose(handle);
}

/* The object's segment of this type that holds `address`, or the first if that is null. */
static const ElfW(Phdr) *segmentOf(const Object *object, unsigned type, const void *address) {
  for (const ElfW(Phdr) *each = object->headers; each < object->headers + object->header_count; each++)
    if (each->p_type == type &&
        (!address || (uintptr_t)address - object->base - each->p_vaddr < each->p_memsz))
      return each;
  return NULL;
}

static bool contains(const Object *object, const void *address) {
  return address && segmentOf(object, PT_LOAD, address);
}

static void *findOriginal(const Object *program, const char *name) {
  void *function = program->handle ? dlsym(program->handle, name) : NULL;
  if (!contains(program, function))
    return function;
  /* Calls within the executable would reach its own allocator directly. */
  if (!gpurt_isStub(function))
    return NULL;
  for (const Object *object = program->next; object; object = object->next)
    if (object->handle && contains(object, function = dlsym(object->handle, name)))
      return function;
  return NULL;
}

static bool store(const Object *object, void **slot, void *value) {
  const ElfW(Phdr) *sealed = segmentOf(object, PT_GNU_RELRO, slot);
  size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
  char *page = (char *)slot - (uintptr_t)slot % page_bytes;
  /* The dynamic linker leaves the segment's last, partial page writable. */
  bool is_sealed =
      sealed && (uintptr_t)page + page_bytes <= object->base + sealed->p_vaddr + sealed->p_memsz;
  gpurt_lock(LOCK_HEAP);
  bool writable = !is_sealed || mprotect(page, page_bytes, PROT_READ | PROT_WRITE) == 0;
  if (writable)
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
  if (is_sealed)
    mprotect(page, page_bytes, PROT_READ);
  gpurt_unlock(LOCK_HEAP);
  return writable;
}

static bool redirect(const Object *object, const ElfW(Rela) *relocation, const ElfW(Sym) *symbol,
                     int function) {
  void **slot = (void **)(object->base + relocation->r_offset);
  const ElfW(Phdr) *segment = segmentOf(object, PT_LOAD, slot);
  if (!segment || !(segment->p_flags & PF_W) || (uintptr_t)slot % sizeof *slot)
    return true;
  void *now = __atomic_load_n(slot, __ATOMIC_RELAXED);
  /* A library that has a function of this name may be bound to its own. */
  bool is_shared = symbol->st_shndx == SHN_UNDEF || strstr(object->name, "/libc.so") ||
                   contains(object, originals[function]);
  bool is_unbound = (int)ELF64_R_TYPE(relocation->r_info) == LAZY_SLOT && contains(object, now);
  if (now == replacements[function] || (now != originals[function] && !(is_unbound && is_shared)))
    return true;
  return store(object, slot, replacements[function]);
}

/* glibc has added the base to the dynamic section's addresses, unless the section is read-only. */
static const void *located(const Object *object, uintptr_t address) {
  return (const void *)(address < object->base ? object->base + address : address);
}

static bool redirectObject(const Object *object) {
  const ElfW(Phdr) *dynamic = segmentOf(object, PT_DYNAMIC, NULL);
  if (!dynamic)
    return true;
  uintptr_t values[DT_JMPREL + 1] = {0};
  for (const ElfW(Dyn) *entry = (void *)(object->base + dynamic->p_vaddr); entry->d_tag; entry++)
    if (entry->d_tag <= DT_JMPREL)
      values[entry->d_tag] = entry->d_un.d_val;
  const ElfW(Sym) *symbols = located(object, values[DT_SYMTAB]);
  const char *strings = located(object, values[DT_STRTAB]);
  const int tables[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
  bool done = true;
  for (int t = 0; t < 2; t++) {
    const ElfW(Rela) *table = located(object, values[tables[t][0]]);
    for (size_t i = 0; i < values[tables[t][1]] / sizeof *table; i++) {
      size_t index = ELF64_R_SYM(table[i].r_info);
      for (int function = 0; index && function < FUNCTION_COUNT; function++)
        if (strcmp(strings + symbols[index].st_name, names[function]) == 0)
          done &= redirect(object, &table[i], &symbols[index], function);
    }
  }
  return done;
}

static bool redirectAll(Object *program) {
  for (int function = 0; function < FUNCTION_COUNT; function++)
    if (!originals[function] && !(originals[function] = findOriginal(program, names[function])))
      return false;
  bool done = true;
  for (Object *object = program; object; object = object->next) {
    /* A library with the runtime linked into it has to stay, now that others call it. */
    if (object != program && contains(object, (void *)ourFree))
      dlopen(object->name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    if (object->handle)
      done &= redirectObject(object);
  }
  return done;
}

bool gpurt_cannotRedirect(void) { return impossible || (int)LAZY_SLOT < 0; }

bool gpurt_redirectImports(void) {
  if (gpurt_cannotRedirect())
    return false;
  Listing listing = {.end = &listing.first, .loads = gpurt_linkerCounts().loads};
  if (listing.loads && listing.loads == loads_covered)
    return true;

  PRESERVE_CALLER();
  bool listed = dl_iterate_phdr(listObject, &listing) == 0 && listing.first;
  for (Object *object = listing.first; object; object = object->next)
    hold(object);
  if (listed && redirectAll(listing.first))
    loads_covered = listing.loads;
  else if (listed)
    impossible = true;
  for (Object *object; (object = listing.first); free(object)) {
    listing.first = object->next;
    if (object->handle)
      dlclose(object->handle);
  }
  dlerror(); /* none of these failures is the program's */
  return listed && !impossible;
}

void polly_noteLibraries(void) {
  if (loads_covered)
    gpurt_redirectImports();
}
