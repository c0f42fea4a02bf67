/*
 * The libraries of a bundle that are not copies, and so are loaded once for the whole process. They
 * are loaded before the module, or they could bind to its symbols. They are never unloaded, so
 * their threads and keys stay valid.
 */
#pragma once

#include "common/loader/bundle.h"

/*
 * Loads the bundle's files and its runtime, and sets paths[i] to the name that the loader knows
 * each by. -ESTALE: this process cannot use one of the files, so the bundle needs
 * bundle_copy_files().
 */
int shared_libraries_load(const Wsd__Bundle *bundle, const char **paths, struct error *error);

/* Whether any of a loaded bundle's files takes locks, which all of its users then share. */
bool shared_libraries_have_locks(const Wsd__Bundle *bundle);

/* Whether the address is in the code of any such file. */
bool shared_library_has_locks_at(uintptr_t address);

/* If the program has loaded this library's file by itself, returns that name for it; else NULL. */
const char *shared_library_adopt(const Wsd__SharedObject *library);

/*
 * dlopen() goes by name, and would hand back an earlier file that had the same path. So this spells
 * `path` in a way that it never has before, with a serial number in binary, as "./" and "/". The
 * result is for free(), and NULL if out of memory.
 */
char *spell_uniquely(const char *path);
