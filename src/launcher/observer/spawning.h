// The wrappers that start programs. Each EXEC needs its STARTED, or else that program ran unobserved.

#pragma once

#include <stdarg.h>

#include "file_calls.h"
#include "loading.h"
#include "wrap.h"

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
