/* Untrusted text: making it safe for a log, a terminal or JSON, and reading numbers from it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * Copies `text` to `out` as one line of valid UTF-8, with \xNN for each byte that is not part of a
 * printable character. What doesn't fit in `size` bytes is left off. Returns `out`.
 */
char *text_printable(char *out, size_t size, const char *text);

/* Reads a decimal number. Returns the text after it, or NULL if there is none or it overflows. */
const char *text_read_number(const char *text, uint64_t *out);
