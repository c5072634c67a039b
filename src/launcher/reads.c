// Preloaded into the programs of a `dev` build. It notes which of the build's own files each
// command reads and writes. reads.rs has the format, and says what the notes are for.
//
// Like the observer it is linked against nothing, so that any glibc loads it.

#define _GNU_SOURCE
#include <limits.h>
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "next_definition.h"

#define EXPORT __attribute__((visibility("default")))

// Its value is the id of the command that this program is part of, and then the build's directory.
#define VARIABLE "GPUDIST_READS="
#define ID_LENGTH 16
#define NO_COMMAND '-'
#define LOG "/reads.log"

enum access { READ = 'r', WRITE = 'w' };

// Each of their children starts a command.
static const char *const BUILD_TOOLS[] = {"make", "gmake", "ninja", "ninja-build", "samu", NULL};

// Only glibc gives constructors their arguments.
extern const char *gnu_get_libc_version(void) __attribute__((weak));

// Empty while nothing is to be noted.
static char log_path[PATH_MAX];
static size_t dir_length;
static char id[ID_LENGTH];

static bool starts_with(const char *text, const char *start) {
  return !strncmp(text, start, strlen(start));
}

// Appends the record that ends at `end`, after filling in its first field.
static void append(enum access access, char *record, char *end) {
  *record = access;
  *(char *)mempcpy(record + 1, id, ID_LENGTH) = 0;
  *end++ = 0;
  *end++ = 0;
  int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC;
  long log = syscall(SYS_openat, AT_FDCWD, log_path, flags, 0644);
  syscall(SYS_write, log, record, end - record);
  syscall(SYS_close, log);
}

static void note_link(enum access access, const char *link) {
  char record[ID_LENGTH + PATH_MAX + 8], *path = record + ID_LENGTH + 3;
  long length = syscall(SYS_readlinkat, AT_FDCWD, link, path, PATH_MAX);
  if (length <= (long)dir_length || memcmp(path, log_path, dir_length)) return;
  // The second field stays empty.
  path[-1] = path[length] = 0;
  if (starts_with(path + dir_length, "/src/") || starts_with(path + dir_length, "/build/"))
    append(access, record, path + length);
}

static void note_descriptor(enum access access, long descriptor) {
  if (!*log_path || descriptor < 0) return;
  int error = errno;
  char link[40] = "/proc/self/fd/", *end = link + strlen(link);
  long power = 1;
  while (descriptor / power >= 10) power *= 10;
  for (; power; power /= 10) *end++ = '0' + descriptor / power % 10;
  note_link(access, link);
  errno = error;
}

static void note_path(enum access access, int dir, const char *path) {
  if (!*log_path) return;
  int error = errno;
  long file = syscall(SYS_openat, dir, path, O_PATH | O_CLOEXEC);
  note_descriptor(access, file);
  syscall(SYS_close, file);
  errno = error;
}

static void opened(int descriptor, int flags) {
  if (flags & (O_DIRECTORY | O_PATH)) return;
  note_descriptor(flags & (O_WRONLY | O_TRUNC | O_CREAT) ? WRITE : READ, descriptor);
}

static void opened_stream(long stream, long mode) {
  if (!*log_path || !stream) return;
  note_descriptor(*(const char *)mode == 'r' ? READ : WRITE, (int)REAL(fileno)(stream));
}

static void renamed(int result, int dir, long path) {
  if (!result) note_path(WRITE, dir, (const char *)path);
}

#define WRAP(name, note)                                                \
  EXPORT long wrap_##name(long, long, long, long, long) __asm__(#name); \
  long wrap_##name(long a, long b, long c, long d, long e) {            \
    long result = REAL(name)(a, b, c, d, e);                            \
    note;                                                               \
    return result;                                                      \
  }

WRAP(open, opened(result, b))
WRAP(open64, opened(result, b))
WRAP(__open_2, opened(result, b))
WRAP(__open64_2, opened(result, b))
WRAP(openat, opened(result, c))
WRAP(openat64, opened(result, c))
WRAP(__openat_2, opened(result, c))
WRAP(__openat64_2, opened(result, c))
WRAP(fopen, opened_stream(result, b))
WRAP(fopen64, opened_stream(result, b))
WRAP(freopen, opened_stream(result, b))
WRAP(freopen64, opened_stream(result, b))
WRAP(rename, renamed(result, AT_FDCWD, b))
WRAP(renameat, renamed(result, c, d))
WRAP(renameat2, renamed(result, c, d))

// The loader opens a program's libraries past us.
static int note_library(struct dl_phdr_info *object, size_t size, void *unused) {
  note_path(READ, AT_FDCWD, object->dlpi_name);
  return 0;
}

// FNV-1a, of the text and its final zero.
static uint64_t add_to_hash(uint64_t hash, const char *text) {
  do hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
  while (*text++);
  return hash;
}

static bool is_build_tool(const char *path) {
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  for (const char *const *tool = BUILD_TOOLS; *tool; tool++)
    if (!strcmp(*tool, name)) return true;
  return false;
}

// Gives the command an id, and notes its first words.
static void start_command(char **arguments) {
  char dir[PATH_MAX] = "";
  syscall(SYS_getcwd, dir, sizeof dir);
  uint64_t hash = add_to_hash(0xcbf29ce484222325, dir);
  for (char **word = arguments; *word; word++) hash = add_to_hash(hash, *word);
  for (int at = 0; at < ID_LENGTH; at++) id[at] = 'a' + (hash >> 4 * at & 15);

  char record[200], *end = record + ID_LENGTH + 2, *limit = record + sizeof record - 3;
  if (arguments[1] && !strcmp(arguments[1], "-c") && arguments[2]) arguments += 2;
  for (; *arguments && end < limit; arguments++) {
    for (const char *at = *arguments; *at && end < limit; at++) *end++ = *at;
    *end++ = ' ';
  }
  append(READ, record, end);
}

__attribute__((constructor)) static void start(int count, char **arguments) {
  if (!gnu_get_libc_version || count < 1) return;
  // A compiler's launcher takes its own notes.
  if (count > 1 && !strcmp(arguments[1], "__shim")) return;
  char *value = NULL;
  for (char **entry = environ; entry && *entry; entry++)
    if (starts_with(*entry, VARIABLE)) value = *entry + strlen(VARIABLE);
  if (!value || strlen(value) <= ID_LENGTH || strlen(value) + sizeof LOG > sizeof log_path) return;
  // Its children see what it writes over the value.
  if (is_build_tool(*arguments)) {
    *value = NO_COMMAND;
    return;
  }
  int error = errno;
  dir_length = strlen(value + ID_LENGTH);
  strcpy(stpcpy(log_path, value + ID_LENGTH), LOG);
  memcpy(id, value, ID_LENGTH);
  if (*id == NO_COMMAND) start_command(arguments);
  memcpy(value, id, ID_LENGTH);
  note_link(READ, "/proc/self/exe");
  dl_iterate_phdr(note_library, NULL);
  errno = error;
}
