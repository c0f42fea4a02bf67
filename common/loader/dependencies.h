/* Finding the libraries that a module needs, and adding them to its bundle. */
#pragma once

#include "common/loader/bundle.h"

/*
 * For the client: adds every library that it can find, and leaves the others to the daemon. As
 * with dlopen(), a library that the program has loaded needs no rpath.
 */
int dependencies_gather(Wsd__Bundle *bundle, struct error *error);

/* For the process that loads the bundle: adds those that it lacks, or fails naming one. */
int dependencies_complete(Wsd__Bundle *bundle, struct error *error);

/* Returns the file that the client has a copy of under that name, or NULL. */
typedef const char *copy_finder(const void *context, const char *name);

/* Does the same for a plugin, which must get the copies that its client has already. */
int dependencies_of_plugin(Wsd__Bundle *bundle, copy_finder *find_copy, const void *context,
                           struct error *error);
