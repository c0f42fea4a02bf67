#include "daemon/faults/backtrace.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/loader/symbols.h"

/* These keep a backtrace short enough for an error's text. */
#define MOST_SHOWN  8
#define NAME_LENGTH 60

/* NOLINTNEXTLINE(bugprone-reserved-identifier): it is the C++ ABI's own name. */
char *__cxa_demangle(const char *name, char *buffer, size_t *size, int *status);

/* A C++ function's parameters and template arguments would crowd out the other frames. */
static void shorten(char *name)
{
    char *end = name;
    int depth = 0;
    for (const char *at = name; *at; at++) {
        depth += *at == '(' || *at == '<';
        if (!depth && !(*at == ':' && end == name))
            *end++ = *at;
        depth -= depth && (*at == ')' || *at == '>');
    }
    *end = '\0';
    if ((end = strstr(name, " const")))
        *end = '\0';
}

static void append(struct error *out, const char *name, uintptr_t offset)
{
    CLEANUP(freep)
    char *plain = strncmp(name, "_Z", 2) == 0 ? __cxa_demangle(name, NULL, NULL, NULL) : NULL;
    if (plain)
        shorten(plain);
    const struct error before = *out;
    error_format(out, "%s%s%.*s+%#" PRIxPTR, before.text, *before.text ? " < " : ", in ",
                 NAME_LENGTH, plain ? plain : name, offset);
}

/* A frame without a symbol is shown as an offset in its file, which addr2line takes. */
static void append_own(struct error *out, const struct loaded_object *object, uintptr_t address)
{
    struct symbol symbol;
    if (symbol_find(object, address, &symbol))
        append(out, symbol.name, address - symbol.start);
    else
        append(out, object->origin ? basename(object->origin) : "(module)", address - object->base);
}

/* Appends a frame of a library that clients share. The daemon's own frames are left out. */
static bool append_shared(struct error *out, uintptr_t address)
{
    Dl_info found, own;
    if (!dladdr((void *)address, &found) || !dladdr((void *)append_shared, &own) ||
        found.dli_fbase == own.dli_fbase)
        return false;
    append(out, found.dli_sname ? found.dli_sname : basename(found.dli_fname),
           address - (uintptr_t)(found.dli_sname ? found.dli_saddr : found.dli_fbase));
    return true;
}

/* A recursion shows as one frame. */
void backtrace_describe(const struct guard *guard, const struct loader *code, struct error *out)
{
    out->text[0] = '\0';
    const size_t count = guard->frame_count;
    uintptr_t last = 0;
    for (size_t i = 0, shown = 0; i < count && shown < MOST_SHOWN; i++) {
        const uintptr_t address = guard->frames[i];
        const struct loaded_object *object = loader_find(code, address);
        if (object && address != last) {
            append_own(out, object, last = address);
            shown++;
        } else if (!object && i + 1 < count && loader_contains(code, guard->frames[i + 1])) {
            shown += append_shared(out, address);
        }
    }
}
