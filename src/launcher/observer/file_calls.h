// What a call on a path means for the log.

#pragma once

#include "log.h"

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
