/*
 * Finding a library's file as the dynamic loader would. The dynamic loader itself cannot be asked:
 * it would have to load the library, and it prefers any library of that name that the process has
 * already.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* Tells one version of one file from all others. */
struct file_identity {
    uint64_t device, inode, size, changed_ns;
};

/* Reads a file's identity. Returns false if there is no such file. */
bool file_identity_of(const char *path, struct file_identity *out);

/*
 * Looks for `name` in a list of folders that are separated by colons. $ORIGIN stands for the folder
 * of the file `origin`, which may be NULL. On success, `out` has an absolute path.
 */
bool library_search_folders(const char *name, const char *folders, const char *origin,
                            char out[static PATH_MAX]);

/* Finds the file that a name with a slash in it stands for. */
bool library_search_path(const char *name, const char *origin, char out[static PATH_MAX]);

/* Looks in the cache of the system's libraries, which ldconfig keeps. */
bool library_search_cache(const char *name, char out[static PATH_MAX]);

/* Whether `path` is a system library, that is, the file that the cache has under `name`. */
bool library_is_systems(const char *name, const char *path);

/*
 * These two look in the folders that the dynamic loader would search: the first for the object
 * behind a handle of dlopen(), and the second for the program itself.
 */
bool library_search_as(void *handle, const char *name, char out[static PATH_MAX]);
bool library_search_defaults(const char *name, char out[static PATH_MAX]);

/* Looks among the libraries that this process has loaded. */
bool library_search_loaded(const char *name, char out[static PATH_MAX]);

/*
 * Returns `text` with $ORIGIN, $LIB and $PLATFORM expanded, or NULL if out of memory. The caller
 * frees it.
 */
char *library_expand_origin(const char *text, const char *origin);
