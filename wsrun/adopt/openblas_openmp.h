/*
 * OpenBLAS as it is built for OpenMP. Its teams are its runtime's, and so are on the pool already.
 * But their members spin on one another. So with too few seats, it is told that it has been called
 * inside a region, and it then uses one thread. To give it any other count would make it free
 * buffers that another of the program's threads may be using.
 */
#pragma once

#include "wsrun/objects/scope.h"

/* Whether the object is such a build, or a part of one that chooses a count of threads. */
bool openblas_uses_openmp(const struct object *library);

/* Returns what it has done with the library, in words. */
const char *openblas_openmp_adopt(const struct scope *scope, const struct object *library);
