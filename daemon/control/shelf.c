#include "daemon/control/shelf.h"

#include <string.h>

#include "daemon/control/probe.h"
#include "proto/util.h"

struct unloading {
    struct errand errand;
    struct shelf_item *items;
};

static void free_items(struct shelf_item **items)
{
    while (*items) {
        struct shelf_item *item = *items;
        *items = item->next;
        module_unload(&item->module);
        image_deinit(&item->image);
        free(item);
    }
}

int shelf_item_new(struct image *image, const char name[static SHELF_NAME_SIZE],
                   struct shelf_item **out, struct error *error)
{
    struct shelf_item *item = calloc(1, sizeof *item);
    if (!item) {
        image_deinit(image);
        return fail_memory(error);
    }
    item->image = *image;
    *image = IMAGE_INIT;

    int r = probe_module(item->image.fd, error);
    if (r == 0)
        r = module_load(&item->module, item->image.fd, error);
    memcpy(item->name, name, sizeof item->name);
    for (size_t i = 0; i < item->module.routine_count; i++)
        item->module.routines[i].module = item->name;
    if (r < 0)
        free_items(&item);
    else
        *out = item;
    return r;
}

void shelf_add(struct shelf *shelf, struct shelf_item *item)
{
    item->next = shelf->first;
    shelf->first = item;
    shelf->count++;
}

static void unload(struct errand *errand)
{
    free_items(&CONTAINER_OF(errand, struct unloading, errand)->items);
}

/* Without a thread or memory for an errand, the control thread has to do it. */
static void finish_unloading(struct errand *errand, int result)
{
    if (result < 0)
        unload(errand);
    free(CONTAINER_OF(errand, struct unloading, errand));
}

void shelf_clear(struct shelf *shelf, struct errands *errands)
{
    struct unloading *unloading = shelf->first ? malloc(sizeof *unloading) : NULL;
    if (unloading) {
        *unloading =
            (struct unloading){ { .run = unload, .finish = finish_unloading }, shelf->first };
        errands_add(errands, &unloading->errand);
    } else {
        free_items(&shelf->first);
    }
    *shelf = (struct shelf){ 0 };
}
