// Logs the start of this program, and the libraries that it loads.

#pragma once

#include <link.h>
#include <sys/auxv.h>

#include "file_calls.h"

static char executable[PATH_MAX];
static unsigned long long objects_logged;
static bool is_nvcc_stage, is_gcc_front_end;

static void log_library_directories(const char *list, const char *object) {
  char path[2 * PATH_MAX];
  for (const char *end; list; list = *end ? end + 1 : NULL) {
    end = strchrnul(list, ':');
    size_t token = !strncmp(list, "$ORIGIN", 7) ? 7 : !strncmp(list, "${ORIGIN}", 9) ? 9 : 0;
    size_t start = token && strchr(object, '/') ? strrchr(object, '/') - object : 0;
    size_t length = end - list - token;
    if (start >= PATH_MAX || length >= PATH_MAX) continue;
    memcpy(path, object, start);
    memcpy(path + start, list + token, length);
    path[start + length] = 0;
    log_path(LIBRARY_DIRECTORY, AT_FDCWD, *path ? path : ".", UNKNOWN, NULL);
  }
}

// Go's runtime makes its system calls itself, even where it loads the C library.
static bool is_written_in_go(const struct dl_phdr_info *object) {
  for (int at = 0; at < object->dlpi_phnum; at++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[at];
    const char *notes = (const char *)(object->dlpi_addr + segment->p_vaddr);
    if (segment->p_type == PT_NOTE && memmem(notes, segment->p_memsz, "\4\0\0\0Go\0\0", 8))
      return true;
  }
  return false;
}

// The loader opens libraries past us, so this logs what it loaded, and where it would look.
static int log_object(struct dl_phdr_info *object, size_t size, void *loaded) {
  if (object->dlpi_adds == objects_logged) return 1;
  *(unsigned long long *)loaded = object->dlpi_adds;
  const char *path = *object->dlpi_name ? object->dlpi_name : executable;
  if (dynamic_section(object) == _DYNAMIC || !strchr(path, '/')) return 0;
  log_with_stamp(RUN, AT_FDCWD, path);
  if (is_written_in_go(object)) log_text(UNSEEN, "ran a program that makes its own system calls");
  const char *strings = dynamic_table(object, DT_STRTAB);
  for (const ElfW(Dyn) *entry = dynamic_section(object); entry && entry->d_tag; entry++) {
    if (entry->d_tag == DT_NEEDED) log_text(LIBRARY, strings + entry->d_un.d_val);
    if (entry->d_tag == DT_RPATH || entry->d_tag == DT_RUNPATH)
      log_library_directories(strings + entry->d_un.d_val, path);
  }
  return 0;
}

static void log_new_objects(void) {
  unsigned long long loaded = objects_logged;
  dl_iterate_phdr(log_object, &loaded);
  objects_logged = loaded;
}

// The path that was given to exec, the program that runs, and its arguments, each ended by a NUL.
static void log_start(const char *given, int count, char **arguments) {
  size_t length = strlen(given) + strlen(executable) + 2;
  for (int at = 0; at < count; at++) length += strlen(arguments[at]) + 1;
  struct record *record = reserve(STARTED, length);
  if (!record) return;
  char *end = stpcpy(stpcpy(record->body, given) + 1, executable) + 1;
  for (int at = 0; at < count; at++) end = stpcpy(end, arguments[at]) + 1;
  commit(record, length);
}

__attribute__((constructor)) static void start(int count, char **arguments) {
  int error = errno;
  REAL(syscall)(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", executable, PATH_MAX - 1);
  const char *name = *executable ? strrchr(executable, '/') + 1 : "";
  is_nvcc_stage = !strncmp(name, "nvcc", 4) || !strcmp(name, "cudafe++") || !strcmp(name, "cicc");
  is_gcc_front_end = !strcmp(name, "cc1") || !strcmp(name, "cc1plus");
  is_shim = count > 1 && !strcmp(arguments[1], "__shim");
  if (has_log()) {
    const char *given = (const char *)getauxval(AT_EXECFN);
    log_start(given, count, arguments);
    if (!is_shim) {
      log_new_objects();
      log_library_directories((const char *)REAL(getenv)((long)"LD_LIBRARY_PATH"), executable);
      // A script's interpreter, as its first line names it.
      if (count && *arguments[0] == '/') log_path(LOOK, AT_FDCWD, arguments[0], UNKNOWN, NULL);
    }
  }
  errno = error;
}

__attribute__((destructor)) static void end(void) {
  if (shared_log && !is_shim) log_new_objects();
}
