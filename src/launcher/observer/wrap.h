// Defines a function that stands in front of the C library's.

#pragma once

#include "log.h"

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
