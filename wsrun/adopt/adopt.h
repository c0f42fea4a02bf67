/* The table of the libraries with threads that wsrun knows, and what it does to each. */
#pragma once

#include "wsrun/objects/scope.h"

/*
 * Adopts those that are among the objects from `first_new` on, before their constructors run. If
 * the program has a sanitizer that would misjudge members, it only reports them.
 */
void adopt_new_objects(const struct scope *scope, size_t first_new, bool has_sanitizer);
