/*
 * MKL. Its threads are those of its OpenMP runtime, and its teams keep their size. Its members
 * yield after a short spin, except where they poll for a task under a lock. So trying that lock is
 * made to yield too, and the watchdog then takes a member that makes no call to be computing.
 */
#pragma once

#include "wsrun/objects/scope.h"

/* These are for its core and its threading layer. They return what they have done, in words. */
const char *mkl_adopt_core(const struct scope *scope, const struct object *library);
const char *mkl_adopt_layer(const struct scope *scope, const struct object *library);
