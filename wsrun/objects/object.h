/* A view of an ELF object that this process has loaded, with what it imports and defines. */
#pragma once

#include <link.h>
#include <stdbool.h>

struct object {
    const char *path; /* Empty for the program itself. */
    uintptr_t base;
    const ElfW(Phdr) * segments;
    size_t segment_count;
    const ElfW(Dyn) * dynamic; /* May be NULL. */
    const char *strings;
    const ElfW(Sym) * symbols;
    const ElfW(Half) * versions; /* May be NULL. */
};

/* A place where an object keeps the address of a symbol. */
struct import {
    const char *name;
    const char *version, *library; /* Both are NULL unless it asks for another object's version. */
    bool is_required;              /* Whether it is neither weak nor the object's own. */
    void **place;
};

void object_init(struct object *object, const struct dl_phdr_info *info);

/* Returns the object's SONAME, or else the last part of its path. */
const char *object_name(const struct object *object);

/* Whether `name`, from a list of needed libraries, stands for the object. */
bool object_has_name(const struct object *object, const char *name);

/* Returns the name of the next library that it needs, or NULL. Start with *position at 0. */
const char *object_next_needed(const struct object *object, size_t *position);

bool object_contains(const struct object *object, const void *address);

/* Returns the address after the last that the object takes up. */
uintptr_t object_end(const struct object *object);

/* Returns what the object defines under that name and version, or its default version; or NULL. */
void *object_find(const struct object *object, const char *name, const char *version);

/*
 * Finds the next import whose name `is_wanted` picks, and returns false if there is none. Start
 * with *position at 0.
 */
bool object_next_import(const struct object *object, bool (*is_wanted)(const char *name),
                        size_t *position, struct import *out);

/* Does the same for the imports with one name. */
bool object_next_named(const struct object *object, const char *name, size_t *position,
                       struct import *out);

/* Points an import at another address. Returns 0 or -errno. */
int object_rebind(const struct object *object, const struct import *import, void *address);

/*
 * Changes a function's address in the object's table of symbols, so that dlsym() and the objects
 * that are bound later find the new one. Returns 0 or -errno.
 */
int object_redefine(const struct object *object, const char *name, void *address);

/* These give the places of the constructor that runs last, and the destructor that runs first. */
bool object_last_constructor(const struct object *object, struct import *out);
bool object_first_destructor(const struct object *object, struct import *out);
