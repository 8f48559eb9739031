#include "residency/mpi_users.h"

#include <link.h>
#include <string.h>

#include "core/symbols.h"
#include "residency/coherence.h"

enum { MOST_SEGMENTS = 16 };

/* The names of MPI's own files, up to the first dot or hyphen. */
static const char *const own_files[] = {
    "libmpi",    "libmpich",    "libmpifort", "libmpichfort", "libmpi_mpifh", "libmpi_usempif08",
    "libmpicxx", "libmpichcxx", "libmpi_cxx", "libmpi_usempi", "libmpi_usempi_ignore_tkr", NULL};
/* Parts of names, in any binding's spelling. Code that calls PMPI wraps MPI's functions. */
static const char *const far_reaching[] = {
    "mpi_win_create", "mpi_win_allocate", "mpi3win6create", "create_errhandler",
    "errhandler_create", "pmpi_", NULL};

typedef struct {
  unsigned long long loads; /* the dynamic linker's count at the time */
  bool reaches_further;     /* stays set, since a window outlives the library that made it */
  size_t objects, segment_count;
  Range segments[MOST_SEGMENTS]; /* MPI's code */
} Survey;

static bool isOwn(const char *file) {
  size_t length = strcspn(file, ".-");
  for (const char *const *each = own_files; *each; each++)
    if (strlen(*each) == length && strncmp(file, *each, length) == 0)
      return true;
  return false;
}

/* Open MPI loads these itself. */
static bool isComponent(const char *file) {
  return strncmp(file, "mca_", 4) == 0 || strncmp(file, "libmca_", 7) == 0;
}

static bool isFarReaching(const char *name, bool in_executable) {
  /* MPI's transports share memory too, so that counts only in the executable. */
  if (!strcasestr(name, "mpi"))
    return in_executable && (strstr(name, "shm_open") || strstr(name, "shmat"));
  for (const char *const *each = far_reaching; *each; each++)
    if (strcasestr(name, *each))
      return true;
  return false;
}

static bool reachesFurther(const struct dl_phdr_info *object, const ElfW(Dyn) *entry,
                           bool is_executable) {
  size_t bytes;
  const char *strings = gpurt_dynamicStrings(object, entry, &bytes);
  for (const char *name = strings; name < strings + bytes; name += strlen(name) + 1)
    if (isFarReaching(name, is_executable))
      return true;
  return false;
}

static int examine(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  Survey *survey = argument;
  bool is_executable = survey->objects++ == 0;
  if (is_executable && survey->loads == object->dlpi_adds)
    return 1;
  if (is_executable) {
    survey->loads = object->dlpi_adds;
    survey->segment_count = 0;
  }
  const char *slash = strrchr(object->dlpi_name, '/');
  const char *file = slash ? slash + 1 : object->dlpi_name;
  bool is_own = isOwn(file);
  for (const ElfW(Phdr) *each = object->dlpi_phdr; each < object->dlpi_phdr + object->dlpi_phnum;
       each++) {
    uintptr_t start = object->dlpi_addr + each->p_vaddr;
    bool is_code = each->p_type == PT_LOAD && each->p_flags & PF_X;
    if (is_own && is_code && survey->segment_count < MOST_SEGMENTS)
      survey->segments[survey->segment_count++] = (Range){start, start + each->p_memsz};
    if (each->p_type == PT_DYNAMIC && !is_own && !isComponent(file))
      survey->reaches_further |= reachesFurther(object, (const void *)start, is_executable);
  }
  return survey->reaches_further;
}

bool gpurt_isPlainMpi(void (*function)(void)) {
  static _Thread_local Survey survey;
  survey.objects = 0;
  if (!survey.reaches_further)
    dl_iterate_phdr(examine, &survey);
  for (size_t i = 0; !survey.reaches_further && i < survey.segment_count; i++)
    if ((uintptr_t)function - survey.segments[i].start < gpurt_length(survey.segments[i]))
      return true;
  return false;
}
