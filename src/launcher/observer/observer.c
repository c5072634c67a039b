// Preloaded into a compiler and all that it starts. It stands in front of the C library's
// functions, and logs what each call looked at or changed. log.rs reads that log.
//
// It is linked against nothing, so it names no symbol version and loads with any glibc. It takes no
// lock and allocates nothing, since it also runs after vfork and inside allocators.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../next_definition.h"

// ---- The log: shared memory, at an inherited descriptor that a variable names ----

#define LOG_VARIABLE "GPUDIST_OBSERVER_LOG"
#define LOG_MAGIC 0x31676f6c75706721ull
#define DIRECTORY_SLOTS 4096

struct log {
  uint64_t magic;
  uint64_t end;
  // Offsets of DIRECTORY records, by their hash. Paths are long, and share a few directories.
  uint32_t directories[DIRECTORY_SLOTS];
};

struct record {
  // Of the whole record, without its padding. It is written last.
  uint32_t size;
  uint8_t kind, outcome;
  uint32_t directory;
  // A stamp if the outcome is STAMPED, and then a name or other text.
  char body[];
};

struct stamp {
  uint64_t inode, size, modified, changed;
};

enum kind {
  DIRECTORY = '/',
  // With a path:
  LOOK = 'l', LOOK_AT_LINK = 'k', READ = 'r', LIST = 'd', RUN = 'p', LIBRARY_DIRECTORY = 'L',
  CREATE = 'c', MODIFY = 'm', REMOVE = 'u',
  // With text:
  EXEC = 'x', EXEC_FAILED = 'f', STARTED = 's', LIBRARY = 'n', VARIABLE = 'v', UNSEEN = '!',
};

enum outcome { UNKNOWN, FOUND, ABSENT, STAMPED };

static struct log *shared_log;
static uint64_t capacity;
// gpudist's shim, which nvcc runs on the way to the host compiler, is not part of the compile.
static bool is_shim;

static bool has_log(void) {
  static bool has_tried;
  if (has_tried || !environ) return shared_log;
  has_tried = true;
  const char *digit = (const char *)REAL(getenv)((long)LOG_VARIABLE);
  if (!digit) return false;
  long descriptor = 0;
  for (; *digit; digit++) descriptor = descriptor * 10 + (*digit - '0');
  function call = REAL(syscall);
  struct stat file;
  uint64_t magic = 0;
  // A parent may have closed it, and opened something else.
  call(SYS_pread64, descriptor, &magic, sizeof magic, 0L);
  if (magic != LOG_MAGIC || call(SYS_fstat, descriptor, &file)) return false;
  capacity = file.st_size;
  long mapped = call(SYS_mmap, 0L, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0L);
  if (mapped != -1) shared_log = (struct log *)mapped;
  return shared_log;
}

// NULL if the log is full, which its reader then sees.
static struct record *reserve(enum kind kind, size_t length) {
  uint64_t padded = (sizeof(struct record) + length + 3) & ~3ull;
  uint64_t start = __atomic_fetch_add(&shared_log->end, padded, __ATOMIC_RELAXED);
  if (start + padded > capacity) return NULL;
  struct record *record = (struct record *)((char *)shared_log + start);
  record->kind = kind;
  return record;
}

static void commit(struct record *record, size_t length) {
  __atomic_store_n(&record->size, sizeof(struct record) + length, __ATOMIC_RELEASE);
}

static struct record *log_bytes(enum kind kind, const char *bytes, size_t length) {
  struct record *record = reserve(kind, length);
  if (!record) return NULL;
  memcpy(record->body, bytes, length);
  commit(record, length);
  return record;
}

static void log_text(enum kind kind, const char *text) {
  if (text) log_bytes(kind, text, strlen(text));
}

static uint32_t directory_offset(const char *path, size_t length) {
  uint64_t hash = length, word;
  size_t at = 0;
  for (; at + 8 <= length; at += 8) {
    __builtin_memcpy(&word, path + at, 8);
    hash = (hash ^ hash >> 29 ^ word) * 0x9e3779b97f4a7c15ull;
  }
  for (; at < length; at++) hash = (hash ^ path[at]) * 0x9e3779b97f4a7c15ull;
  uint32_t *slot = &shared_log->directories[(hash >> 40) % DIRECTORY_SLOTS];
  uint32_t offset = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
  const struct record *known = (const struct record *)((char *)shared_log + offset);
  if (offset && known->size == sizeof *known + length && !memcmp(known->body, path, length))
    return offset;
  struct record *added = log_bytes(DIRECTORY, path, length);
  offset = added ? (char *)added - (char *)shared_log : 0;
  __atomic_store_n(slot, offset, __ATOMIC_RELEASE);
  return offset;
}

// Writes the path of an open directory, or of the current one, and returns its length.
static long directory_path(int directory, char buffer[PATH_MAX]) {
  if (directory == AT_FDCWD) return REAL(syscall)(SYS_getcwd, buffer, PATH_MAX) - 1;
  char link[32] = "/proc/self/fd/", *end = link + strlen(link);
  int power = 1;
  while (directory / power >= 10) power *= 10;
  for (; power; power /= 10) *end++ = '0' + directory / power % 10;
  return REAL(syscall)(SYS_readlinkat, AT_FDCWD, link, buffer, PATH_MAX);
}

static void log_path(enum kind kind, int directory, const char *path, enum outcome outcome,
                     const struct stat *file) {
  if (!path || !*path) return;
  char absolute[PATH_MAX];
  if (*path != '/') {
    long length = directory_path(directory, absolute);
    if (length <= 0 || *absolute != '/' || length + strlen(path) + 2 > PATH_MAX) {
      log_text(UNSEEN, "used a path that has no full name");
      return;
    }
    absolute[length] = '/';
    strcpy(absolute + length + 1, path);
    path = absolute;
  }
  const char *name = strrchr(path, '/') + 1;
  uint32_t offset = directory_offset(path, name - path);
  size_t start = file ? sizeof(struct stamp) : 0, length = strlen(name);
  struct record *record = reserve(kind, start + length);
  if (!record) return;
  record->outcome = file ? STAMPED : outcome;
  record->directory = offset;
  if (file) {
    struct stamp stamp = {file->st_ino, file->st_size,
                          file->st_mtim.tv_sec * 1000000000ull + file->st_mtim.tv_nsec,
                          file->st_ctim.tv_sec * 1000000000ull + file->st_ctim.tv_nsec};
    memcpy(record->body, &stamp, sizeof stamp);
  }
  memcpy(record->body + start, name, length);
  commit(record, start + length);
}

// ---- What a call means ----

static enum outcome outcome_of(bool succeeded) {
  if (succeeded) return FOUND;
  return errno == ENOENT || errno == ENOTDIR ? ABSENT : UNKNOWN;
}

static void looked(int directory, long path, int flags, bool succeeded) {
  enum kind kind = flags & AT_SYMLINK_NOFOLLOW ? LOOK_AT_LINK : LOOK;
  log_path(kind, directory, (const char *)path, outcome_of(succeeded), NULL);
}

// The stamp shows whether the file is still the same when the launcher takes its digest.
static void log_with_stamp(enum kind kind, int directory, const char *path) {
  struct stat file;
  bool exists = !REAL(syscall)(SYS_newfstatat, directory, path, &file, 0);
  log_path(kind, directory, path, outcome_of(exists), exists ? &file : NULL);
}

static void changed(enum kind kind, int directory, long path, bool succeeded) {
  if (succeeded)
    log_path(kind, directory, (const char *)path, FOUND, NULL);
  else
    looked(directory, path, AT_SYMLINK_NOFOLLOW, errno == EEXIST);
}

static void opened(int directory, long path, int flags, int descriptor) {
  bool writes = (flags & O_ACCMODE) != O_RDONLY || flags & O_CREAT;
  struct stat file;
  bool has_file = descriptor >= 0 && !REAL(syscall)(SYS_fstat, descriptor, &file);
  if (flags & (O_PATH | O_DIRECTORY)) {
    looked(directory, path, 0, has_file);
  } else if (!writes) {
    log_path(READ, directory, (const char *)path, outcome_of(has_file), has_file ? &file : NULL);
  } else if (flags & (O_TRUNC | O_EXCL)) {
    changed(CREATE, directory, path, has_file);
  } else if ((flags & (O_CREAT | O_APPEND)) == O_CREAT && has_file && !file.st_size) {
    // The result would be another if a file with something in it had been there.
    log_path(READ, directory, (const char *)path, ABSENT, NULL);
    changed(CREATE, directory, path, true);
  } else {
    changed(MODIFY, directory, path, has_file);
  }
}

static void opened_stream(long path, long mode_text, long stream) {
  const char *mode = (const char *)mode_text;
  int flags = *mode == 'w' ? O_RDWR | O_TRUNC : *mode == 'a' || strchr(mode, '+') ? O_RDWR : 0;
  opened(AT_FDCWD, path, flags, stream ? (int)REAL(fileno)(stream) : -1);
}

static void renamed(int old_directory, long old, int new_directory, long new, bool succeeded) {
  changed(MODIFY, old_directory, old, succeeded);
  if (succeeded) changed(CREATE, new_directory, new, true);
}

// ---- Programs and their libraries ----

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

// ---- The wrappers ----

// The label keeps these clear of the declarations in the C library's headers.
#define EXPORT(type, name, parameters)                                               \
  __attribute__((visibility("default"))) type wrap_##name parameters __asm__(#name); \
  type wrap_##name parameters

#define SIX_WORDS (long a, long b, long c, long d, long e, long f)

#define LOG(statement)                     \
  do {                                     \
    int error = errno;                     \
    bool is_logged = has_log();            \
    errno = error;                         \
    if (is_logged && !is_shim) statement;  \
    errno = error;                         \
  } while (0)

// `statement` sees the arguments `a` to `f`, the `result`, and whether that is an `ok` int.
#define AFTER(name, statement)                  \
  EXPORT(long, name, SIX_WORDS) {               \
    long result = REAL(name)(a, b, c, d, e, f); \
    bool ok = (int)result >= 0;                 \
    LOG(statement);                             \
    return result;                              \
  }

// This ends in a jump, so the real function sees its true caller, as dlopen must.
#define BEFORE(name, statement)          \
  EXPORT(long, name, SIX_WORDS) {        \
    LOG(statement);                      \
    return REAL(name)(a, b, c, d, e, f); \
  }

// GCC resolves each path at which a system header might be, with a call for each name in it. Most
// are absent, which one call can tell. That saves more time than all of this library costs.
#define RESOLVE(name)                                                                         \
  EXPORT(long, name, SIX_WORDS) {                                                             \
    bool is_absent = is_gcc_front_end && REAL(syscall)(SYS_faccessat, AT_FDCWD, a, F_OK) &&   \
                     errno == ENOENT;                                                         \
    long result = is_absent ? 0 : REAL(name)(a, b, c, d, e, f);                               \
    LOG(looked(AT_FDCWD, a, 0, result));                                                      \
    return result;                                                                            \
  }

#define AFTER_AND_64(name, statement) AFTER(name, statement) AFTER(name##64, statement)
#define NOT_FOLLOWED(name) BEFORE(name, log_text(UNSEEN, "called " #name))

AFTER_AND_64(open, opened(AT_FDCWD, a, b, result))
AFTER_AND_64(__open, opened(AT_FDCWD, a, b, result))
AFTER_AND_64(openat, opened(a, b, c, result))
AFTER_AND_64(creat, changed(CREATE, AT_FDCWD, a, ok))
AFTER(__open_2, opened(AT_FDCWD, a, b, result))
AFTER(__open64_2, opened(AT_FDCWD, a, b, result))
AFTER(__openat_2, opened(a, b, c, result))
AFTER(__openat64_2, opened(a, b, c, result))
AFTER_AND_64(fopen, opened_stream(a, b, result))
AFTER_AND_64(freopen, opened_stream(a, b, result))

// nvcc's stages write their source's mtime into objects, and a generated source has a new one in
// each build. They are told the mtime of unpacked sources.
#define STAT(name, path, buffer)                                                  \
  EXPORT(long, name, SIX_WORDS) {                                                 \
    long result = REAL(name)(a, b, c, d, e, f);                                   \
    bool ok = (int)result >= 0;                                                   \
    LOG(looked(AT_FDCWD, path, 0, ok));                                           \
    if (ok && is_nvcc_stage) ((struct stat *)buffer)->st_mtim = SOURCE_TIME;      \
    return result;                                                                \
  }
static const struct timespec SOURCE_TIME = {.tv_sec = 946684800};  // EPOCH in src/model/mod.rs

STAT(stat, a, b)
STAT(stat64, a, b)
STAT(__xstat, b, c)
STAT(__xstat64, b, c)
AFTER_AND_64(lstat, looked(AT_FDCWD, a, AT_SYMLINK_NOFOLLOW, ok))
AFTER_AND_64(fstatat, looked(a, b, d, ok))
AFTER_AND_64(__lxstat, looked(AT_FDCWD, b, AT_SYMLINK_NOFOLLOW, ok))
AFTER_AND_64(__fxstatat, looked(b, c, e, ok))
AFTER(statx, looked(a, b, c, ok))
AFTER(access, looked(AT_FDCWD, a, 0, ok))
AFTER(eaccess, looked(AT_FDCWD, a, 0, ok))
AFTER(euidaccess, looked(AT_FDCWD, a, 0, ok))
AFTER(faccessat, looked(a, b, d, ok))
AFTER(readlink, looked(AT_FDCWD, a, AT_SYMLINK_NOFOLLOW, ok || errno == EINVAL))
AFTER(__readlink_chk, looked(AT_FDCWD, a, AT_SYMLINK_NOFOLLOW, ok || errno == EINVAL))
AFTER(readlinkat, looked(a, b, AT_SYMLINK_NOFOLLOW, ok || errno == EINVAL))
AFTER(__readlinkat_chk, looked(a, b, AT_SYMLINK_NOFOLLOW, ok || errno == EINVAL))
RESOLVE(realpath)
RESOLVE(__realpath_chk)
AFTER(canonicalize_file_name, looked(AT_FDCWD, a, 0, result))
BEFORE(chdir, log_path(LOOK, AT_FDCWD, (const char *)a, UNKNOWN, NULL))
BEFORE(opendir, log_with_stamp(LIST, AT_FDCWD, (const char *)a))
BEFORE(fdopendir, log_with_stamp(LIST, a, "."))

AFTER_AND_64(mkstemp, changed(CREATE, AT_FDCWD, a, ok))
AFTER_AND_64(mkstemps, changed(CREATE, AT_FDCWD, a, ok))
AFTER_AND_64(mkostemp, changed(CREATE, AT_FDCWD, a, ok))
AFTER_AND_64(mkostemps, changed(CREATE, AT_FDCWD, a, ok))
AFTER(mkdtemp, changed(CREATE, AT_FDCWD, a, result))
AFTER(mkdir, changed(CREATE, AT_FDCWD, a, ok))
AFTER(mkdirat, changed(CREATE, a, b, ok))
AFTER(unlink, changed(REMOVE, AT_FDCWD, a, ok))
AFTER(unlinkat, changed(REMOVE, a, b, ok))
AFTER(remove, changed(REMOVE, AT_FDCWD, a, ok))
AFTER(rmdir, changed(REMOVE, AT_FDCWD, a, ok))
AFTER(rename, renamed(AT_FDCWD, a, AT_FDCWD, b, ok))
AFTER(renameat, renamed(a, b, c, d, ok))
AFTER(renameat2, renamed(a, b, c, d, ok))
AFTER(chmod, changed(MODIFY, AT_FDCWD, a, ok))
AFTER(fchmodat, changed(MODIFY, a, b, ok))
AFTER_AND_64(truncate, changed(MODIFY, AT_FDCWD, a, ok))

BEFORE(getenv, log_text(VARIABLE, (const char *)a))
BEFORE(secure_getenv, log_text(VARIABLE, (const char *)a))

static __attribute__((noinline)) void log_dlopen(const char *name) {
  if (name && strchr(name, '/')) log_with_stamp(RUN, AT_FDCWD, name);
  else log_text(LIBRARY, name);
}

BEFORE(dlopen, log_dlopen((const char *)a))
BEFORE(dlclose, log_new_objects())

// These reach files or other processes in ways that the log cannot express.
NOT_FOLLOWED(connect) NOT_FOLLOWED(sendto) NOT_FOLLOWED(shm_open) NOT_FOLLOWED(dlmopen)
NOT_FOLLOWED(glob) NOT_FOLLOWED(glob64) NOT_FOLLOWED(wordexp) NOT_FOLLOWED(getdents64)
NOT_FOLLOWED(scandir) NOT_FOLLOWED(scandir64) NOT_FOLLOWED(scandirat) NOT_FOLLOWED(scandirat64)
NOT_FOLLOWED(ftw) NOT_FOLLOWED(ftw64) NOT_FOLLOWED(nftw) NOT_FOLLOWED(nftw64)
NOT_FOLLOWED(fts_open) NOT_FOLLOWED(fts64_open) NOT_FOLLOWED(openat2)
NOT_FOLLOWED(link) NOT_FOLLOWED(linkat) NOT_FOLLOWED(symlink) NOT_FOLLOWED(symlinkat)
NOT_FOLLOWED(mkfifo) NOT_FOLLOWED(mkfifoat) NOT_FOLLOWED(mknod) NOT_FOLLOWED(mknodat)
NOT_FOLLOWED(utime) NOT_FOLLOWED(utimes) NOT_FOLLOWED(utimensat) NOT_FOLLOWED(futimens)
NOT_FOLLOWED(fexecve) NOT_FOLLOWED(execveat) NOT_FOLLOWED(posix_spawn_file_actions_addopen)
NOT_FOLLOWED(posix_spawn_file_actions_addchdir_np)

static void log_system_call(long number, long a, long b, long c, long result) {
  switch (number) {
#ifdef SYS_open
    case SYS_open: return opened(AT_FDCWD, a, b, result);
    case SYS_access: return looked(AT_FDCWD, a, 0, result == 0);
#endif
    case SYS_openat: return opened(a, b, c, result);
    case SYS_read: case SYS_write: case SYS_close: case SYS_memfd_create: case SYS_futex:
    case SYS_gettid: case SYS_getrandom: case SYS_getcpu: case SYS_membarrier:
    case SYS_clock_gettime: case SYS_sched_getaffinity: case SYS_rt_sigprocmask:
    case SYS_get_mempolicy: return;
    default: return log_text(UNSEEN, "made its own system calls");
  }
}

// Allocators use this, as in nvcc's cicc, since they cannot call what might allocate.
EXPORT(long, syscall, (long number, long a, long b, long c, long d, long e, long f)) {
  if (number == SYS_execve || number == SYS_execveat) LOG(log_system_call(number, a, b, c, 0));
  long result = REAL(syscall)(number, a, b, c, d, e, f);
  LOG(log_system_call(number, a, b, c, result));
  return result;
}

// nvcc and its stages write their pids into objects. No process has this one, should they signal it.
EXPORT(int, getpid, (void)) { return is_nvcc_stage ? 0x500000 : REAL(getpid)(0); }

// ---- Starting programs. Each EXEC needs its STARTED, or else that program ran unobserved. ----

static void log_exec(enum kind kind, const char *path) {
  int error = errno;
  if (has_log()) {
    log_text(kind, path);
    if (kind == EXEC) log_with_stamp(RUN, AT_FDCWD, path);
  }
  errno = error;
}

// The program that `name` stands for on PATH, or else `name` itself.
static const char *find_program(const char *name, char path[PATH_MAX]) {
  if (strchr(name, '/') || !has_log()) return name;
  const char *list = (const char *)wrap_getenv((long)"PATH", 0, 0, 0, 0, 0), *end;
  for (list = list ? list : "/bin:/usr/bin"; list; list = *end ? end + 1 : NULL) {
    end = strchrnul(list, ':');
    if (end - list + strlen(name) + 3 > PATH_MAX) continue;
    char *slash = end == list ? stpcpy(path, ".") : mempcpy(path, list, end - list);
    strcpy(stpcpy(slash, "/"), name);
    struct stat file;
    bool exists = !REAL(syscall)(SYS_newfstatat, AT_FDCWD, path, &file, 0);
    looked(AT_FDCWD, (long)path, 0, exists);
    if (exists && S_ISREG(file.st_mode) && !REAL(syscall)(SYS_faccessat, AT_FDCWD, path, X_OK))
      return path;
  }
  return name;
}

static int exec_with(function real, const char *path, char **arguments, char **variables) {
  log_exec(EXEC, path);
  int result = real((long)path, arguments, variables);
  log_exec(EXEC_FAILED, path);
  return result;
}

EXPORT(int, execve, (const char *path, char **arguments, char **variables)) {
  return exec_with(REAL(execve), path, arguments, variables);
}

EXPORT(int, execvpe, (const char *name, char **arguments, char **variables)) {
  char path[PATH_MAX];
  return exec_with(REAL(execvpe), find_program(name, path), arguments, variables);
}

EXPORT(int, execv, (const char *path, char **arguments)) {
  return wrap_execve(path, arguments, environ);
}

EXPORT(int, execvp, (const char *name, char **arguments)) {
  return wrap_execvpe(name, arguments, environ);
}

#define EXEC_WITH_LIST(name, target, variables)                      \
  EXPORT(int, name, (const char *path, char *first, ...)) {          \
    va_list list;                                                    \
    size_t count = 1;                                                \
    va_start(list, first);                                           \
    for (char *word = first; word; word = va_arg(list, char *)) count++; \
    va_end(list);                                                    \
    char *arguments[count];                                          \
    arguments[0] = first;                                            \
    va_start(list, first);                                           \
    for (size_t at = 1; at < count; at++) arguments[at] = va_arg(list, char *); \
    char **given = variables;                                        \
    va_end(list);                                                    \
    return target(path, arguments, given);                           \
  }

EXEC_WITH_LIST(execl, wrap_execve, environ)
EXEC_WITH_LIST(execlp, wrap_execvpe, environ)
EXEC_WITH_LIST(execle, wrap_execve, va_arg(list, char **))

static int spawn_with(function real, long pid, const char *path, long c, long d, long e, long f) {
  log_exec(EXEC, path);
  int error = real(pid, path, c, d, e, f);
  if (error) log_exec(EXEC_FAILED, path);
  return error;
}

EXPORT(int, posix_spawn, SIX_WORDS) {
  return spawn_with(REAL(posix_spawn), a, (const char *)b, c, d, e, f);
}

EXPORT(int, posix_spawnp, SIX_WORDS) {
  char path[PATH_MAX];
  return spawn_with(REAL(posix_spawnp), a, find_program((const char *)b, path), c, d, e, f);
}

BEFORE(system, log_exec(EXEC, "/bin/sh"))
BEFORE(popen, log_exec(EXEC, "/bin/sh"))
