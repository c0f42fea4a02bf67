#include "common/base/error.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 3, 0))) static void write_text(struct error *error, const char *tail,
                                                             const char *format, va_list arguments)
{
    const int saved_errno = errno;
    vsnprintf(error->text, sizeof error->text, format, arguments);
    strncat(error->text, tail, sizeof error->text - strlen(error->text) - 1);
    errno = saved_errno;
}

void error_format(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_text(error, "", format, arguments);
    va_end(arguments);
}

void error_prefix(struct error *error, const char *format, ...)
{
    const struct error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    write_text(error, cause.text, format, arguments);
    va_end(arguments);
}

void error_append(struct error *error, const char *tail)
{
    const struct error before = *error;
    const size_t room = sizeof error->text - 1 - strlen(tail);
    const bool fits = strlen(before.text) <= room;
    error_format(error, "%.*s%s%s", (int)(fits ? room : room - 3), before.text, fits ? "" : "...",
                 tail);
}
