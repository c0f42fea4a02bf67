#include "libclient/memory/extents.h"

#include <search.h>

#include "common/base/util.h"

/* Extents that overlap compare as equal, so a key of one byte finds the extent that contains it. */
static int compare_addresses(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    if (a->start + (a->size - 1) < b->start)
        return -1;
    return b->start + (b->size - 1) < a->start;
}

static int compare_sizes(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    return a->size == b->size ? compare_addresses(a, b) : a->size < b->size ? -1 : 1;
}

static void keep(void *extent)
{
    (void)extent;
}

static void free_with_owner(void *extent)
{
    free(((struct extent *)extent)->owner);
    free(extent);
}

void extents_retire_free_space(struct extents *extents)
{
    tdestroy(extents->free_by_size, keep);
    extents->free_by_size = NULL;
}

void extents_deinit(struct extents *extents)
{
    extents_retire_free_space(extents);
    tdestroy(extents->by_address, free_with_owner);
}

struct extent *extents_at(const struct extents *extents, uintptr_t address)
{
    struct extent *const *found = tfind(&(struct extent){ .start = address, .size = 1 },
                                        &extents->by_address, compare_addresses);
    return found ? *found : NULL;
}

/*
 * Makes an extent available. If that fails for lack of memory, the extent merely stays out of use
 * until a neighbour is freed.
 */
static void list_as_free(struct extents *extents, struct extent *extent)
{
    tsearch(extent, &extents->free_by_size, compare_sizes);
}

static void unlist_as_free(struct extents *extents, const struct extent *extent)
{
    tdelete(extent, &extents->free_by_size, compare_sizes);
}

struct extent *extents_add(struct extents *extents, void *start, size_t size, void *region,
                           void *owner)
{
    struct extent *extent = malloc(sizeof *extent);
    if (extent)
        *extent = (struct extent){ (uintptr_t)start, size, region, owner };
    if (!extent || !tsearch(extent, &extents->by_address, compare_addresses)) {
        free(extent);
        return NULL;
    }
    if (!owner)
        list_as_free(extents, extent);
    return extent;
}

void extents_remove(struct extents *extents, struct extent *extent)
{
    unlist_as_free(extents, extent);
    tdelete(extent, &extents->by_address, compare_addresses);
    free(extent);
}

struct fit {
    size_t size;
    struct extent *best;
};

/*
 * A comparison for tfind() that never matches. The search therefore passes the smallest extent that
 * is large enough, which is left in fit->best.
 */
static int note_fit(const void *key, const void *node)
{
    struct fit *fit = (struct fit *)key;
    struct extent *extent = (struct extent *)node;
    if (extent->size < fit->size)
        return 1;
    fit->best = extent;
    return -1;
}

static struct extent *find_fit(const struct extents *extents, size_t size)
{
    struct fit fit = { size, NULL };
    tfind(&fit, &extents->free_by_size, note_fit);
    return fit.best;
}

/* Cuts a free extent after `size` bytes, and returns its second part. NULL: out of memory. */
static struct extent *split(struct extents *extents, struct extent *extent, size_t size)
{
    const size_t whole = extent->size;
    unlist_as_free(extents, extent);
    extent->size = size;
    struct extent *rest =
        extents_add(extents, (void *)(extent->start + size), whole - size, extent->region, NULL);
    if (!rest)
        extent->size = whole;
    list_as_free(extents, extent);
    return rest;
}

struct extent *extents_take(struct extents *extents, size_t size, size_t align, void *owner)
{
    struct extent *extent = find_fit(extents, size);
    if (extent && -extent->start % align > extent->size - size)
        extent = find_fit(extents, size + align - 1);
    if (extent && extent->start % align)
        extent = split(extents, extent, -extent->start % align);
    if (!extent || (extent->size > size && !split(extents, extent, size)))
        return NULL;
    unlist_as_free(extents, extent);
    extent->owner = owner;
    return extent;
}

static void absorb_if_free(struct extents *extents, struct extent *extent, uintptr_t address)
{
    struct extent *other = extents_at(extents, address);
    if (!other || other->owner || other->region != extent->region)
        return;
    const struct extent absorbed = *other;
    extents_remove(extents, other);
    extent->start = MIN(extent->start, absorbed.start);
    extent->size += absorbed.size;
}

struct extent *extents_give_back(struct extents *extents, struct extent *extent, bool is_reusable)
{
    absorb_if_free(extents, extent, extent->start - 1);
    absorb_if_free(extents, extent, extent->start + extent->size);
    extent->owner = NULL;
    if (is_reusable)
        list_as_free(extents, extent);
    return extent;
}
