/* The message that goes with a negative errno. It is written where the cause is known. */
#pragma once

#include <errno.h>

#define ERROR_TEXT_SIZE 512

struct error {
    char text[ERROR_TEXT_SIZE];
};

/*
 * error_format() sets the text, and error_prefix() puts more in front of it. Both leave errno
 * alone, so the format may use %m. Text that doesn't fit is cut off.
 */
void error_format(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));
void error_prefix(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

/* Puts `tail`, which must be short, at the end. If both do not fit, the old text is cut short. */
void error_append(struct error *error, const char *tail);

/* Returns -errno, or -EIO if errno is not set, so that the result is always negative. */
static inline int negative_errno(void)
{
    const int code = -errno;
    return code < 0 ? code : -EIO;
}

/* fail() sets the error's text, and evaluates to `code`. The other two supply the code. */
#define fail(error, code, ...) (error_format((error), __VA_ARGS__), (code))
#define fail_errno(error, ...) fail((error), negative_errno(), __VA_ARGS__)
#define fail_memory(error)     fail((error), -ENOMEM, "out of memory")
