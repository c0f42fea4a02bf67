/* Finding the libraries that a module needs, and adding them to its bundle. */
#pragma once

#include "common/loader/bundle.h"

/*
 * Adds every library that the client can find, and leaves the others to the daemon. As with
 * dlopen(), a library that the program has loaded needs no rpath.
 */
int dependencies_gather(Wsd__Bundle *bundle, struct error *error);

/*
 * Adds the libraries that the bundle still lacks, or fails with the name of one that cannot be
 * found. The process that is about to load the bundle calls this.
 */
int dependencies_complete(Wsd__Bundle *bundle, struct error *error);

/* Returns the path of the original of the client's copy with that name, or NULL. */
typedef const char *copy_finder(const void *context, const char *name);

/* Completes a plugin's bundle, preferring the libraries that its client has copies of already. */
int dependencies_of_plugin(Wsd__Bundle *bundle, copy_finder *find_copy, const void *context,
                           struct error *error);
