/*
 * Rewriting a copy of a shared object, so that the ordinary dynamic loader keeps it apart from all
 * else in the process. The loader matches libraries by name, and prefers the program's symbols to a
 * module's. So the copy needs its libraries by paths that are the client's alone, and its
 * references to the bundle's own symbols get a suffix that nothing else has.
 *
 * The new tables go in a segment that is added at the end. The old ones stay for debuggers.
 */
#pragma once

#include <search.h>

#include "common/loader/image.h"

/* An import that is bound to another function than the one that it names. */
struct redirect {
    const char *name;
    void (*function)(void);
    const struct redirect *more; /* In a list's last entry, which has no name: another list. */
};

#define REDIRECT(import, target)                                                                   \
    {                                                                                              \
        .name = (import), .function = (void (*)(void))(target)                                     \
    }

struct relinking {
    const char *path;   /* Where the copy will be loaded from. */
    const char *origin; /* Where the original is, for $ORIGIN; or NULL. */
    /* Returns the path to load a needed library by, and sets whether that is one of the copies. */
    const char *(*find_needed)(const void *context, const char *name, bool *is_copy);
    const void *context;
    struct hsearch_data *own_symbols; /* Filled by relink_list_symbols(). */
    const struct redirect *redirects;
    /* Whether dlclose() and exit() run the copy's destructors. dlopen() runs no constructor. */
    bool keeps_destructors;
};

/* Enters the symbols that the image defines. The table borrows their names. */
int relink_list_symbols(const struct image *image, struct hsearch_data *table, struct error *error);

/* Writes the copy to `fd`, an empty memfd. */
int relink(const struct image *image, const struct relinking *how, int fd, struct error *error);
