#include "wsrun/base/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "proto/wire/paths.h"

static __attribute__((format(printf, 1, 0))) void report(const char *format, va_list arguments)
{
    const int saved_errno = errno;
    char text[ERROR_TEXT_SIZE], shown[ERROR_TEXT_SIZE], name[64];
    vsnprintf(text, sizeof text, format, arguments);
    /* A member that waits for a carrier may hold the lock of the stream. */
    dprintf(STDERR_FILENO, "wsrun: %s: %s\n",
            text_printable(name, sizeof name, program_invocation_short_name),
            text_printable(shown, sizeof shown, text));
    errno = saved_errno;
}

void report_verbose(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (paths_getenv("WSD_VERBOSE"))
        report(format, arguments);
    va_end(arguments);
}

void report_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(format, arguments);
    va_end(arguments);
}

void report_fatal(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(format, arguments);
    va_end(arguments);
    exit(EXIT_FAILURE);
}
