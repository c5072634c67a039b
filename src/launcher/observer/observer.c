// Preloaded into a compiler and all that it starts. It stands in front of the C library's
// functions, and logs what each call looked at or changed. log.rs reads that log.
//
// It is linked against nothing, so it names no symbol version and loads with any glibc. It takes no
// lock and allocates nothing, since it also runs after vfork and inside allocators.

#define _GNU_SOURCE
#include "file_calls.h"
#include "loading.h"
#include "wrap.h"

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

// Last, since it calls the wrapper of getenv.
#include "spawning.h"
