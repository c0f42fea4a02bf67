/*
 * OpenBLAS. The threads of one of its calls spin on one another, so they must all be running at
 * once. Its threads are adopted, and its count of threads is kept down to the seats that the
 * process can get. The program still sees the count that it has set.
 */
#pragma once

#include "wsrun/objects/scope.h"

/* Returns what it has done with the library, in words. */
const char *openblas_adopt(const struct scope *scope, const struct object *library);
