// Preloaded into a build's programs. Where one is the start of a command, this holds it back
// before its main, until the grant server has a core and memory for it. gate.rs has the protocol.
//
// Like the observer it is linked against nothing, so that any glibc loads it.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "next_definition.h"

#define EXPORT __attribute__((visibility("default")))

// Its value is one role, and then the build's directory.
#define VARIABLE "GPUDIST_GATE="
#define SOCKET "/grants"
#define CANCELLED "gpudist: not run, since another command has failed\n"
// Above the descriptors that scripts use by number.
#define LOWEST_DESCRIPTOR 200

// What a program is that starts with this in the variable. Each overwrites it for its children.
enum role {
  STEP = 's', SCRIPT_STEP = 'S', TOOL_COMMAND = 't', SCRIPT_COMMAND = 'f', PART_OF_COMMAND = '-',
  // Never in the variable: a program finds this out for itself.
  BACKGROUND_COMMAND = 'b',
};

// These only start commands, so they need no grant, and each of their children does.
static const char BUILD_TOOLS[] = "make gmake gnumake ninja ninja-build samu xargs cargo b2 bjam ";
static const char SHELLS[] = "sh bash dash ";
static const char SHIMS[] = "cc c++ gcc g++ gfortran ";

static bool is_build_tool;

// Only glibc gives constructors their arguments.
extern const char *gnu_get_libc_version(void) __attribute__((weak));

// AddressSanitizer would refuse to run a program that has any library loaded before its own.
EXPORT const char *__asan_default_options(void) {
  return "verify_asan_link_order=0";
}

static bool starts_with(const char *text, const char *start) {
  return !strncmp(text, start, strlen(start));
}

// Not getenv, which bash replaces with one that works only once its main has begun.
static char *find_variable(const char *start) {
  for (char **entry = environ; entry && *entry; entry++)
    if (starts_with(*entry, start)) return *entry + strlen(start);
  return NULL;
}

static bool is_listed(const char *list, const char *word, size_t length) {
  for (; *list; list = strchr(list, ' ') + 1)
    if (!strncmp(list, word, length) && list[length] == ' ') return true;
  return false;
}

static bool is_named_in(const char *list, const char *path) {
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  return is_listed(list, name, strlen(name));
}

// Whether a shell's command is nothing but a compile or a link, whose shim asks for itself. CMake
// puts ": && " and " && :" around a link.
static bool only_runs_a_shim(const char *text, const char *dir) {
  if (starts_with(text, ": && ")) text += strlen(": && ");
  const char *rest = text + strcspn(text, "&|;`\n(");
  if (*rest && strcmp(rest, "&& :")) return false;
  const char *end = strchrnul(text, ' ');
  if (end - text >= 5 && starts_with(end - 5, "/nvcc")) return true;
  if (starts_with(text, dir) && starts_with(text + strlen(dir), "/bin/"))
    text += strlen(dir) + strlen("/bin/");
  return text < end && is_listed(SHIMS, text, end - text);
}

// A shell starts `command &` with SIGINT and SIGQUIT ignored. The second is reset here, so that
// the command's own children do not look the same.
static bool take_background_mark(void) {
  // The kernel's own form, which starts with the handler.
  long quit[4] = {0}, interrupt[4] = {0}, by_default[4] = {0};
  syscall(SYS_rt_sigaction, SIGQUIT, NULL, quit, _NSIG / 8);
  if (*quit != (long)SIG_IGN) return false;
  syscall(SYS_rt_sigaction, SIGINT, NULL, interrupt, _NSIG / 8);
  if (*interrupt != (long)SIG_IGN) return false;
  syscall(SYS_rt_sigaction, SIGQUIT, by_default, NULL, _NSIG / 8);
  return true;
}

static bool reads_a_pipe(void) {
  return syscall(SYS_lseek, STDIN_FILENO, 0L, SEEK_CUR) < 0 && errno == ESPIPE;
}

static long connect_to_server(const char *dir) {
  struct sockaddr_un address = {AF_UNIX};
  char *end = address.sun_path;
  long opened = -1;
  if (strlen(dir) + sizeof SOCKET <= sizeof address.sun_path) {
    end = stpcpy(end, dir);
  } else {
    opened = syscall(SYS_openat, AT_FDCWD, dir, O_PATH);
    if (opened < 0) return -1;
    end = stpcpy(end, "/proc/self/fd/");
    long power = 1;
    while (opened / power >= 10) power *= 10;
    for (; power; power /= 10) *end++ = '0' + opened / power % 10;
  }
  strcpy(end, SOCKET);
  long low = syscall(SYS_socket, AF_UNIX, SOCK_STREAM, 0);
  bool is_connected = !syscall(SYS_connect, low, &address, sizeof address);
  long high = is_connected ? syscall(SYS_fcntl, low, F_DUPFD, LOWEST_DESCRIPTOR) : -1;
  syscall(SYS_close, low);
  syscall(SYS_close, opened);
  return high;
}

// The connection stays open, in the command's children too. The grant ends when the last closes it.
static void wait_for_grant(enum role role, const char *dir, char **words) {
  long server = connect_to_server(dir);
  if (server < 0) return;
  char line[4096] = {role}, *end = line + 1, *limit = line + sizeof line - 2;
  for (; *words && end < limit; words++) {
    for (const char *at = *words; *at && end < limit; at++)
      *end++ = *at == '\n' ? ';' : *at < ' ' || *at > '~' ? '?' : *at;
    *end++ = ' ';
  }
  *end++ = '\n';
  syscall(SYS_sendto, server, line, end - line, MSG_NOSIGNAL, NULL, 0);
  char reply[64] = {0};
  while (syscall(SYS_read, server, reply, sizeof reply - 1) < 0 && errno == EINTR) {}
  if (starts_with(reply, "\"Cancelled\"")) {
    syscall(SYS_write, STDERR_FILENO, CANCELLED, strlen(CANCELLED));
    syscall(SYS_exit_group, 1);
  }
}

static void enter(char *value, int count, char **arguments) {
  const char *dir = value + 1;
  enum role role = *value;
  bool is_background = take_background_mark();
  is_build_tool = is_named_in(BUILD_TOOLS, arguments[0]);
  if (is_build_tool) {
    *value = TOOL_COMMAND;
    return;
  }
  *value = role == SCRIPT_STEP ? SCRIPT_COMMAND : PART_OF_COMMAND;
  if (role == SCRIPT_COMMAND || role == PART_OF_COMMAND) {
    if (is_background) role = BACKGROUND_COMMAND;
    // A pipeline is one command, and its first program asks for it.
    if (role == PART_OF_COMMAND || reads_a_pipe()) return;
  }
  bool is_shell_command = count == 3 && is_named_in(SHELLS, arguments[0]) && *arguments[1] == '-';
  if (role == TOOL_COMMAND && is_shell_command && only_runs_a_shim(arguments[2], dir)) return;
  wait_for_grant(role, dir, is_shell_command ? arguments + 2 : arguments);
}

__attribute__((constructor)) static void start(int count, char **arguments) {
  if (!gnu_get_libc_version || count < 1) return;
  if (count > 1 && !strcmp(arguments[1], "__shim")) return;
  int error = errno;
  char *value = find_variable(VARIABLE);
  if (value && *value) enter(value, count, arguments);
  errno = error;
}

// ---- A static program loads no library, so a build tool starts it through `env`, which does ----

#define ENV "/usr/bin/env"

static bool is_static_program(const char *path) {
  long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return false;
  ElfW(Ehdr) header;
  bool is_static = syscall(SYS_read, file, &header, sizeof header) == sizeof header &&
                   !memcmp(header.e_ident, ELFMAG, SELFMAG) &&
                   header.e_phentsize == sizeof(ElfW(Phdr));
  for (size_t at = 0; is_static && at < header.e_phnum; at++) {
    ElfW(Phdr) segment;
    long length = sizeof segment, offset = header.e_phoff + at * length;
    is_static = syscall(SYS_pread64, file, &segment, length, offset) == length &&
                segment.p_type != PT_INTERP;
  }
  syscall(SYS_close, file);
  return is_static;
}

// The program that `name` stands for on PATH, or else `name` itself.
static const char *find_program(const char *name, char path[PATH_MAX]) {
  if (strchr(name, '/')) return name;
  for (const char *list = find_variable("PATH="), *end; list; list = *end ? end + 1 : NULL) {
    end = strchrnul(list, ':');
    if (end - list + strlen(name) + 3 > PATH_MAX) continue;
    char *slash = end == list ? stpcpy(path, ".") : mempcpy(path, list, end - list);
    strcpy(stpcpy(slash, "/"), name);
    if (!syscall(SYS_faccessat, AT_FDCWD, path, X_OK)) return path;
  }
  return name;
}

#include "long_shebang.h"

// How many words `env` needs to run the program, or 0 if that is to start as it is.
static size_t words_for_env(const char *name, char *const *arguments) {
  char path[PATH_MAX];
  // `env` would take such a name for a variable or an option.
  if (!is_build_tool || !*arguments || strchr(name, '=') || *name == '-') return 0;
  if (is_named_in(BUILD_TOOLS, name) || !is_static_program(find_program(name, path))) return 0;
  if (syscall(SYS_faccessat, AT_FDCWD, ENV, X_OK)) return 0;
  size_t count = 0;
  while (arguments[count]) count++;
  return count + 2;
}

static void fill_for_env(const char **words, size_t count, const char *name, char *const *arguments) {
  words[0] = ENV;
  words[1] = name;
  for (size_t at = 2; at < count; at++) words[at] = arguments[at - 1];
}

// make has used this since 4.3.
EXPORT int posix_spawn(void *pid, const char *path, void *actions, void *attributes,
                       char *const *arguments, char *const *variables) {
  size_t count = words_for_env(path, arguments);
  if (!count) {
    int error = REAL(posix_spawn)((long)pid, path, actions, attributes, arguments, variables);
    struct spawn spawn = {(long)pid, (long)actions, (long)attributes};
    return error ? spawn_again(error, path, arguments, variables, spawn) : 0;
  }
  const char *words[count];
  fill_for_env(words, count, path, arguments);
  return REAL(posix_spawn)((long)pid, ENV, actions, attributes, words, variables);
}

// Earlier versions of make use this, and so does xargs.
EXPORT int execvp(const char *name, char *const arguments[]) {
  size_t count = words_for_env(name, arguments);
  if (!count) return execvpe(name, arguments, environ);
  const char *words[count];
  fill_for_env(words, count, name, arguments);
  return execvpe(ENV, (char **)words, environ);
}
