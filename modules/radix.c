#include "modules/radix.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define FEW_KEYS 32 /* Up to this many keys are left to insertion sort. */
/* Up to this many keys fit in a core's cache, and are sorted serially. */
#define SERIAL_KEYS 131072
#define SERIAL_BITS 11

/* A parallel pass has few enough buckets that its scatter stays in the cache and the TLB. */
#define PARALLEL_BITS 8
#define BUCKETS       (1 << PARALLEL_BITS)
#define MAX_BLOCKS    512

/* One level of a parallel sort. Each block of keys has its own place in each bucket. */
struct pass {
    const struct radix_part *part;
    size_t block_size;
    /* The bits in which the keys differ. Workers OR into it, and it is read after their loop. */
    _Atomic uint64_t differences;
    unsigned shift;
    bool scatters;
    size_t bucket_starts[BUCKETS + 1];
    size_t places[][BUCKETS];
};

static unsigned bit_width(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

static uint64_t differences_from(uint64_t key, const uint64_t *keys, size_t count)
{
    uint64_t differences = 0;
    for (size_t i = 0; i < count; i++)
        differences |= keys[i] ^ key;
    return differences;
}

static void insertion_sort(uint64_t *to, const uint64_t *from, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const uint64_t key = from[i];
        size_t place = i;
        for (; place > 0 && to[place - 1] > key; place--)
            to[place] = to[place - 1];
        to[place] = key;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): each level uses up several of the 64 bits. */
static void sort_serially(uint64_t *keys, uint64_t *spare, size_t count)
{
    const unsigned width = count ? bit_width(differences_from(keys[0], keys, count)) : 0;
    if (width == 0)
        return;
    const unsigned bits = MIN(MIN(bit_width(count), SERIAL_BITS), width), shift = width - bits;
    const uint32_t mask = (1U << bits) - 1;
    uint32_t places[1 << SERIAL_BITS];
    memset(places, 0, sizeof *places << bits);
    for (size_t i = 0; i < count; i++)
        places[keys[i] >> shift & mask]++;
    for (uint32_t bucket = 0, start = 0; bucket <= mask; bucket++) {
        start += places[bucket];
        places[bucket] = start - places[bucket];
    }
    for (size_t i = 0; i < count; i++)
        spare[places[keys[i] >> shift & mask]++] = keys[i];

    for (uint32_t bucket = 0, start = 0; bucket <= mask; start = places[bucket++])
        if (places[bucket] - start > FEW_KEYS)
            sort_serially(spare + start, keys + start, places[bucket] - start);
    insertion_sort(keys, spare, count); /* No key is far from its place by now. */
}

static int find_differences(ws_task *task, int64_t begin, int64_t end, void *arg)
{
    struct pass *pass = arg;
    const uint64_t *keys = pass->part->keys;
    (void)task;
    pass->differences |= differences_from(keys[0], keys + begin, (size_t)(end - begin));
    return 0;
}

/* Counts the blocks' keys by bucket or, if pass->scatters is set, moves them into their buckets. */
static int deal_blocks(ws_task *task, int64_t begin, int64_t end, void *arg)
{
    struct pass *pass = arg;
    const struct radix_part part = *pass->part;
    const unsigned shift = pass->shift;
    (void)task;
    for (size_t block = (size_t)begin; block < (size_t)end; block++) {
        size_t *places = pass->places[block];
        const size_t first = block * pass->block_size,
                     last = MIN(first + pass->block_size, part.count);
        if (pass->scatters)
            for (size_t i = first; i < last; i++)
                part.spare[places[(part.keys[i] >> shift) % BUCKETS]++] = part.keys[i];
        else
            for (size_t i = first; i < last; i++)
                places[(part.keys[i] >> shift) % BUCKETS]++;
    }
    return 0;
}

static void turn_counts_into_places(struct pass *pass, size_t blocks)
{
    size_t place = 0;
    for (size_t bucket = 0; bucket < BUCKETS; bucket++) {
        for (size_t block = 0; block < blocks; block++) {
            place += pass->places[block][bucket];
            pass->places[block][bucket] = place - pass->places[block][bucket];
        }
        pass->bucket_starts[bucket + 1] = place;
    }
}

/*
 * A range of buckets to sort. They are forked instead of looped over, because a loop sizes each
 * chunk by the time that the last one took, and buckets can differ wildly in size.
 */
struct buckets {
    const struct pass *pass;
    size_t first, count;
};

/* NOLINTNEXTLINE(misc-no-recursion): each pass uses up several of the 64 bits. */
static int sort_buckets(ws_task *task, void *arg)
{
    const struct buckets *all = arg;
    const size_t *starts = all->pass->bucket_starts + all->first;
    if (starts[0] == starts[all->count])
        return 0;
    if (all->count > 1) {
        const size_t half = all->count / 2;
        return ws_join2(task, sort_buckets, &(struct buckets){ all->pass, all->first, half },
                        sort_buckets, &(struct buckets){ all->pass, all->first + half, half });
    }
    const struct radix_part *whole = all->pass->part;
    return radix_sort(task, &(struct radix_part){ whole->spare + starts[0], whole->keys + starts[0],
                                                  starts[1] - starts[0], whole->place + starts[0],
                                                  whole->store, whole->arg });
}

/* NOLINTNEXTLINE(misc-no-recursion): each pass uses up several of the 64 bits. */
static int run_pass(ws_task *task, struct pass *pass, size_t blocks)
{
    const struct radix_part *part = pass->part;
    int r = ws_for(task, 0, (int64_t)part->count, 4096, find_differences, pass);
    if (r == 0 && !pass->differences)
        part->store(part->keys, part->count, part->place, part->arg);
    if (r != 0 || !pass->differences)
        return r;

    pass->shift = MAX(bit_width(pass->differences), PARALLEL_BITS) - PARALLEL_BITS;
    r = ws_for(task, 0, (int64_t)blocks, 1, deal_blocks, pass);
    turn_counts_into_places(pass, blocks);
    pass->scatters = true;
    if (r == 0)
        r = ws_for(task, 0, (int64_t)blocks, 1, deal_blocks, pass);
    return r ? r : sort_buckets(task, &(struct buckets){ pass, 0, BUCKETS });
}

/* NOLINTNEXTLINE(misc-no-recursion): each pass uses up several of the 64 bits. */
int radix_sort(ws_task *task, const struct radix_part *part)
{
    if (ws_cancelled(task))
        return ECANCELED;
    if (part->count <= SERIAL_KEYS) {
        sort_serially(part->keys, part->spare, part->count);
        part->store(part->keys, part->count, part->place, part->arg);
        return 0;
    }
    const size_t blocks = MIN(part->count / (SERIAL_KEYS / 4), MAX_BLOCKS);
    struct pass *pass = calloc(1, sizeof *pass + blocks * sizeof *pass->places);
    if (!pass)
        return ENOMEM;
    pass->part = part;
    pass->block_size = part->count / blocks + 1;
    const int r = run_pass(task, pass, blocks);
    free(pass);
    return r;
}
