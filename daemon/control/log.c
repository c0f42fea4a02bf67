#include "daemon/control/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

#include "proto/text.h"
#include "proto/util.h"

void log_line(const char *format, ...)
{
    char raw[1024], line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    /* Not through stderr, whose lock a crashed callback may hold. */
    text_printable(line, sizeof line, raw);
    const struct iovec parts[] = { { "wsd: ", 5 }, { line, strlen(line) }, { "\n", 1 } };
    TEMP_FAILURE_RETRY(writev(STDERR_FILENO, parts, COUNT_OF(parts)));
}
