// Writes the log: shared memory, at an inherited descriptor that a variable names.

#pragma once

#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../next_definition.h"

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
