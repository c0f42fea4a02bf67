/*
 * MKL's core. Its threads are those of its OpenMP runtime. In its factorizations, a member that has
 * no task polls for one under a lock, and never yields. So trying that lock is made to yield.
 */
#pragma once

#include "wsrun/objects/scope.h"

/* Returns what it has done with the library, in words. */
const char *mkl_adopt(const struct scope *scope, const struct object *library);
