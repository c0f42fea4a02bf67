/* What wsfreq and its module agree on. A word is any run of bytes between ASCII white space. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct word {
    const char *letters;
    size_t length;
};

struct counted_word {
    uint64_t count;
    char letters[];
};

static inline bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline int compare_words(const void *left, const void *right)
{
    const struct word *a = left, *b = right;
    const int order = memcmp(a->letters, b->letters, a->length < b->length ? a->length : b->length);
    return order ? order : (a->length > b->length) - (a->length < b->length);
}
