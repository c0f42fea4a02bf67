#include "daemon/control/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "proto/text.h"

void log_line(const char *format, ...)
{
    char raw[1024], line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    fprintf(stderr, "wsd: %s\n", text_printable(line, sizeof line, raw));
}
