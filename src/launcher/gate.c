// Preloaded into a build's programs. Where one is the start of a command, this holds it back
// before its main, until the grant server has a core and memory for it. gate.rs has the protocol.
//
// It stands in for no function of the C library. Like the observer it is linked against nothing,
// so that any glibc loads it.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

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
static const char SHIMS[] = "cc c++ gcc g++ gfortran ";

// Only glibc gives constructors their arguments.
extern const char *gnu_get_libc_version(void) __attribute__((weak));

// AddressSanitizer would refuse to run a program that has any library loaded before its own.
__attribute__((visibility("default"))) const char *__asan_default_options(void) {
  return "verify_asan_link_order=0";
}

static bool starts_with(const char *text, const char *start) {
  return !strncmp(text, start, strlen(start));
}

static bool is_listed(const char *list, const char *word, size_t length) {
  for (; *list; list = strchr(list, ' ') + 1)
    if (!strncmp(list, word, length) && list[length] == ' ') return true;
  return false;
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
  const char *slash = strrchr(arguments[0], '/'), *name = slash ? slash + 1 : arguments[0];
  const char *dir = value + 1;
  enum role role = *value;
  bool is_background = take_background_mark();
  if (is_listed(BUILD_TOOLS, name, strlen(name))) {
    *value = TOOL_COMMAND;
    return;
  }
  *value = role == SCRIPT_STEP ? SCRIPT_COMMAND : PART_OF_COMMAND;
  if (role == SCRIPT_COMMAND || role == PART_OF_COMMAND) {
    if (is_background) role = BACKGROUND_COMMAND;
    // A pipeline is one command, and its first program asks for it.
    if (role == PART_OF_COMMAND || reads_a_pipe()) return;
  }
  bool is_shell_command =
      count == 3 && is_listed("sh bash dash ", name, strlen(name)) && *arguments[1] == '-';
  if (role == TOOL_COMMAND && is_shell_command && only_runs_a_shim(arguments[2], dir)) return;
  wait_for_grant(role, dir, is_shell_command ? arguments + 2 : arguments);
}

__attribute__((constructor)) static void start(int count, char **arguments) {
  if (!gnu_get_libc_version || !environ || count < 1) return;
  if (count > 1 && !strcmp(arguments[1], "__shim")) return;
  int error = errno;
  for (char **entry = environ; *entry; entry++)
    if (starts_with(*entry, VARIABLE) && (*entry)[strlen(VARIABLE)]) {
      enter(*entry + strlen(VARIABLE), count, arguments);
      break;
    }
  errno = error;
}
