/* What the runtime says on standard error. Each call writes one line, which starts with "wsrun". */
#pragma once

#define REPORT_FORMAT __attribute__((format(printf, 1, 2), cold))

/* Says something only under `wsrun --verbose`. */
void report_verbose(const char *format, ...) REPORT_FORMAT;
void report_warning(const char *format, ...) REPORT_FORMAT;

/* Ends the process with status 1. OpenMP's calls have no other way to report a failure. */
_Noreturn void report_fatal(const char *format, ...) REPORT_FORMAT;

/* Returns the memory, or ends the process if it is NULL. */
__attribute__((returns_nonnull)) static inline void *need_memory(void *memory)
{
    if (!memory)
        report_fatal("out of memory");
    return memory;
}
