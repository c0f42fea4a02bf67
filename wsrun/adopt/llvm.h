/*
 * LLVM's OpenMP runtime, and Intel's, from which it descends. Its threads are adopted, and it tells
 * of its regions through OpenMP's interface for tools. So its teams run just as wsd's own do.
 */
#pragma once

#include "wsrun/objects/scope.h"

/* Returns NULL if it will adopt the runtime's threads, and otherwise the reason why not. */
const char *llvm_adopt(const struct scope *scope, const struct object *runtime);
