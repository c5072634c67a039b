// Starts scripts whose interpreter has a longer path than the kernel reads, as every placeholder
// has. So a build can write a script for a dependency's interpreter, and run it.
//
// It is a part of gate.c. It allocates nothing, since it also runs after vfork.

// What every Linux reads of a first line, without its "#!".
#define KERNEL_LIMIT 125
#define BLANKS " \t"

struct shebang {
  char line[1024];
  // The argument is all the rest of the line, or NULL.
  char *interpreter, *argument;
};

static bool read_long_shebang(const char *path, struct shebang *found) {
  int error = errno;
  bool may_run = !syscall(SYS_faccessat, AT_FDCWD, path, X_OK);
  long file = may_run ? syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
  long size = file < 0 ? 0 : syscall(SYS_read, file, found->line, sizeof found->line - 1);
  if (file >= 0) syscall(SYS_close, file);
  errno = error;
  if (size < KERNEL_LIMIT || memcmp(found->line, "#!", 2)) return false;
  found->line[size] = 0;
  char *end = strchrnul(found->line, '\n');
  while (end[-1] == ' ' || end[-1] == '\t') end--;
  *end = 0;
  found->interpreter = found->line + 2 + strspn(found->line + 2, BLANKS);
  end = found->interpreter + strcspn(found->interpreter, BLANKS);
  found->argument = *end ? end + strspn(end, BLANKS) : NULL;
  *end = 0;
  return end - found->interpreter > KERNEL_LIMIT;
}

// Where posix_spawn puts the child's id, and its other settings.
struct spawn {
  long pid, actions, attributes;
};

// Runs the script at `path` as the kernel would: through posix_spawn if there is `spawn`.
static int interpret(const struct shebang *shebang, const char *path, char *const *arguments,
                     char *const *variables, const struct spawn *spawn) {
  size_t count = 0, at = 0;
  while (arguments && arguments[count]) count++;
  const char *command[count + 4];
  command[at++] = shebang->interpreter;
  if (shebang->argument) command[at++] = shebang->argument;
  command[at++] = path;
  for (size_t from = 1; from < count; from++) command[at++] = arguments[from];
  command[at] = NULL;
  if (!spawn) return REAL(execve)((long)command[0], command, variables);
  return REAL(posix_spawn)(spawn->pid, command[0], spawn->actions, spawn->attributes, command, variables);
}

// The first file on PATH that may be run as `name`, or no file.
static const char *on_path(const char *name, char path[PATH_MAX]) {
  const char *found = find_program(name, path);
  return strchr(found, '/') ? found : "";
}

EXPORT int execve(const char *path, char *const arguments[], char *const variables[]) {
  struct shebang shebang;
  REAL(execve)((long)path, arguments, variables);
  return read_long_shebang(path, &shebang) ? interpret(&shebang, path, arguments, variables, NULL) : -1;
}

EXPORT int execv(const char *path, char *const arguments[]) {
  return execve(path, arguments, environ);
}

// It would not fail, but give such a script to sh. So this looks first.
EXPORT int execvpe(const char *name, char *const arguments[], char *const variables[]) {
  struct shebang shebang;
  char buffer[PATH_MAX];
  const char *path = on_path(name, buffer);
  if (read_long_shebang(path, &shebang)) return interpret(&shebang, path, arguments, variables, NULL);
  return REAL(execvpe)((long)name, arguments, variables);
}

// After a posix_spawn that gave `error`.
static int spawn_again(int error, const char *path, char *const *arguments, char *const *variables,
                       struct spawn spawn) {
  struct shebang shebang;
  return read_long_shebang(path, &shebang) ? interpret(&shebang, path, arguments, variables, &spawn) : error;
}

EXPORT int posix_spawnp(long pid, const char *name, long actions, long attributes, char **arguments,
                        char **variables) {
  char buffer[PATH_MAX];
  int error = REAL(posix_spawnp)(pid, name, actions, attributes, arguments, variables);
  struct spawn spawn = {pid, actions, attributes};
  return error ? spawn_again(error, on_path(name, buffer), arguments, variables, spawn) : 0;
}
