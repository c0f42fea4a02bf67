#include "common/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

char *text_printable(char *out, size_t size, const char *text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    /* Switch only this thread's locale, since callbacks share the process's locale. */
    locale_t previous = uselocale(utf8);
    size_t used = 0;

    while (*text) {
        wchar_t character;
        const size_t length = mbrtowc(&character, text, strnlen(text, 4), &(mbstate_t){ 0 });
        const bool printable = length <= 4 && iswprint((wint_t)character);
        if (used + (printable ? length : 4) >= size)
            break;
        if (printable) {
            memcpy(out + used, text, length);
            used += length;
            text += length;
        } else {
            used += (size_t)snprintf(out + used, size - used, "\\x%02x", (unsigned char)*text++);
        }
    }
    out[used] = '\0';

    uselocale(previous);
    return out;
}

const char *text_read_number(const char *text, uint64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !errno ? end : NULL;
}
