/* The daemon's log: one line per event on standard error, whatever bytes a client supplied. */
#pragma once

void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
