/* The objects that the process has loaded, and which OpenMP runtime they would use without wsrun.
 */
#pragma once

#include <limits.h>

#include "wsrun/objects/object.h"

struct scope {
    struct object *objects; /* In the order of their loading. */
    size_t count;
    /* How many objects have ever been loaded, and unloaded. A dlopen() that fails adds to both. */
    unsigned long long loads, unloads;
    const struct object *own; /* This library. */
};

/* Returns how many objects have ever been loaded. It is quick. */
unsigned long long scope_count_loads(void);

void scope_init(struct scope *scope);
void scope_deinit(struct scope *scope);

/* Returns the first object with that name, or NULL. */
const struct object *scope_find(const struct scope *scope, const char *name);

/* Returns the object that holds the address, or NULL. */
const struct object *scope_object_at(const struct scope *scope, const void *address);

/* Does what object_redefine() does, and also changes the imports that are bound already. */
int scope_redefine(const struct scope *scope, const struct object *library, const char *name,
                   void *address);

/*
 * Returns the index of the object that is being opened, given an address in any of the objects that
 * have come with it. It is `least` or more.
 */
size_t scope_find_root(const struct scope *scope, size_t least, const void *address);

/* Whether the object defines OpenMP's routines. */
bool object_is_runtime(const struct object *object);

/* Whether the object is GCC's runtime, under any name, or else this library. */
bool object_is_libgomp(const struct object *object);

/*
 * Returns the runtime that the dynamic loader would have found first for the objects from
 * `first_new` on, or NULL. This library stands for the libgomp.so.1 that it has displaced.
 */
const struct object *scope_native_runtime(const struct scope *scope, size_t first_new);

/* Finds the file of that libgomp.so.1. */
bool scope_find_displaced(const struct scope *scope, size_t first_new, char out[static PATH_MAX]);
