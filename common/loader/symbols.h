/* Naming an address in a loaded copy, by the symbol table that the dynamic loader does not map. */
#pragma once

#include "common/loader/loader.h"

#define SYMBOL_NAME_SIZE 512

struct symbol {
    char name[SYMBOL_NAME_SIZE];
    uintptr_t start;
};

/* Finds the function that has the address. Returns false if the object was stripped of it. */
bool symbol_find(const struct loaded_object *object, uintptr_t address, struct symbol *out);
