/*
 * The modules that one client has loaded. Each is the client's own copy, so no two clients share a
 * module's globals. Loading and unloading run the module's code, so they are for errands.
 */
#pragma once

#include "daemon/control/errand.h"
#include "proto/image.h"
#include "proto/module.h"

#define SHELF_NAME_SIZE 201

struct shelf_item {
    char name[SHELF_NAME_SIZE];
    bool is_installed;
    struct image image;
    struct module module;
    struct shelf_item *next;
};

struct shelf {
    struct shelf_item *first;
    uint64_t count;
};

/* Takes `image`, tries it in a child process, and loads it. Blocks. */
int shelf_item_new(struct image *image, const char name[static SHELF_NAME_SIZE],
                   struct shelf_item **out, struct error *error);

void shelf_add(struct shelf *shelf, struct shelf_item *item);

/* Empties the shelf, and unloads its modules in an errand. None of their code may be running. */
void shelf_clear(struct shelf *shelf, struct errands *errands);
