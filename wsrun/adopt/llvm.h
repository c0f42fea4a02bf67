/*
 * LLVM's OpenMP runtime, and Intel's, from which it descends. Its threads are adopted, and it tells
 * of its regions through OpenMP's interface for tools. So its teams run just as wsd's own do.
 */
#pragma once

#include "wsrun/objects/scope.h"

/* Sees to it that the runtime is adopted when it starts. Returns what it has done, in words. */
const char *llvm_adopt(const struct scope *scope, const struct object *runtime);
