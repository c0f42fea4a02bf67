/*
 * The libraries of a bundle that are not copies, and so are loaded once for the whole process. They
 * are loaded before the module, or they could bind to its symbols. They are never unloaded, so
 * their threads and keys stay valid.
 */
#pragma once

#include "common/loader/bundle.h"

/*
 * Loads the bundle's files and its runtime, and sets paths[i] to the name that the dynamic loader
 * knows each by. Fails with -ESTALE if this process cannot use one of the files, in which case the
 * bundle needs bundle_copy_files().
 */
int shared_libraries_load(const Wsd__Bundle *bundle, const char **paths, struct error *error);

/* Whether any of a loaded bundle's files takes locks, which all of its users then share. */
bool shared_libraries_have_locks(const Wsd__Bundle *bundle);

/* Whether the address is in the code of a library that was loaded in place and takes locks. */
bool shared_library_has_locks_at(uintptr_t address);

/* Returns a path for the library's file if the process has loaded it already, or else NULL. */
const char *shared_library_adopt(const Wsd__SharedObject *library);

/*
 * Returns a spelling of `path` that has never been used before, or NULL if out of memory. The
 * caller frees it. dlopen() goes by name, and would otherwise return an earlier file that had the
 * same path. The spelling holds a serial number in binary, with "./" for 1 and "/" for 0.
 */
char *spell_uniquely(const char *path);
