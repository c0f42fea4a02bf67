/* Makes bytes that someone else chose safe to put in a log, on a terminal or into JSON. */
#pragma once

#include <stddef.h>

/*
 * Copies `text` to `out` as one line of valid UTF-8, with \xNN for each byte that is not part of a
 * printable character. What doesn't fit in `size` bytes is left off. Returns `out`.
 */
char *text_printable(char *out, size_t size, const char *text);
