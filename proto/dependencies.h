/* Finding the libraries that a module needs, and choosing the source of each. See bundle.h. */
#pragma once

#include "proto/bundle.h"

/*
 * For the client: adds every library that it can find, and leaves the others to the daemon. As
 * with dlopen(), a library that the program has loaded needs no rpath.
 */
int dependencies_gather(Wsd__Bundle *bundle, struct error *error);

/* For the process that loads the bundle: adds those that it lacks, or fails naming one. */
int dependencies_complete(Wsd__Bundle *bundle, struct error *error);
