/*
 * Rewriting a copy of a shared object, so that the ordinary dynamic loader keeps it apart from
 * everything else in the process. The dynamic loader matches libraries by name, and prefers the
 * program's symbols to a module's. So the copy asks for its libraries by paths that only its client
 * has, and its references to the bundle's own symbols get a suffix that nothing else has.
 *
 * The new tables go in a segment that is added at the end. The old ones stay for debuggers.
 */
#pragma once

#include <search.h>

#include "common/loader/image.h"

/* Binds the import `name` to `function`, in place of the function that it names. */
struct redirect {
    const char *name;
    void (*function)(void);
    /* A list ends with an entry that has no name. Its `more` may point to a further list. */
    const struct redirect *more;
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
    /* Whether dlclose() and exit() run the copy's destructors. dlopen() never runs constructors. */
    bool keeps_destructors;
};

/*
 * Adds the symbols that the image defines to `table`, except for malloc() and its family. The table
 * borrows their names.
 */
int relink_list_symbols(const struct image *image, struct hsearch_data *table, struct error *error);

/* Writes the copy to `fd`, an empty file or memfd. */
int relink(const struct image *image, const struct relinking *how, int fd, struct error *error);
