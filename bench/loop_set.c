#include "bench/loop_set.h"

#define PLAIN_STEPS 8
#define JUMP_ITEMS  1000
#define PAGE_WORDS  512

struct leap {
    uint64_t steps, multiplier, increment;
};

/* Composes the step with itself by squaring. */
static struct leap leap_of(uint64_t steps)
{
    struct leap leap = { steps, 1, 0 };
    for (uint64_t m = BODY_MULTIPLIER, c = BODY_INCREMENT; steps; steps >>= 1) {
        if (steps & 1) {
            leap.multiplier *= m;
            leap.increment = leap.increment * m + c;
        }
        c = c * m + c;
        m *= m;
    }
    return leap;
}

static bool takes_steps(uint32_t kind)
{
    return kind <= BODY_JUMP;
}

/* Returns how many of the callbacks have an array of their own. */
static uint32_t count_arrays(const struct loop_set *set)
{
    return takes_steps(set->loops[0][0].args.kind) ? BODY_CALLBACKS : 1;
}

static const struct loop *largest(const struct loop_set *set, uint32_t callback)
{
    return &set->loops[callback][LOOP_SET_SIZES - 1];
}

/* Returns where the callback's array starts. */
static int64_t offset_of(const struct loop_set *set, uint32_t callback)
{
    int64_t words = 0;
    for (uint32_t i = 0; i < callback; i++)
        words += (body_words(&largest(set, i)->args) / PAGE_WORDS + 1) * PAGE_WORDS;
    return words;
}

static struct loop make_loop(struct loop_shape shape, uint32_t callback, uint32_t size)
{
    struct loop loop = { .args = { .kind = shape.kind,
                                   .callback = callback,
                                   .count = shape.items,
                                   .steps = 1,
                                   .first_slow = shape.first_slow,
                                   .caller = __builtin_thread_pointer() },
                         .size = 1 };
    struct body_args *args = &loop.args;
    if (shape.kind == BODY_JUMP) {
        args->count = JUMP_ITEMS;
        args->steps = (uint64_t)shape.items * PLAIN_STEPS / (JUMP_ITEMS / 5);
    } else if (shape.kind == BODY_STENCIL) {
        /* If its arrays were a whole number of pages apart, its loads would wait for its stores. */
        args->count = shape.items / PAGE_WORDS * PAGE_WORDS + PAGE_WORDS / 2;
    } else if (takes_steps(shape.kind)) {
        loop.size = shape.has_one_size ? 1 : 0.5 + (double)size / (LOOP_SET_SIZES - 1);
        args->steps = PLAIN_STEPS / 2 << callback;
        args->count = 1 + (int64_t)((double)shape.items * loop.size * 2) / (1 << callback);
    }

    const uint64_t count = (uint64_t)args->count;
    if (shape.kind == BODY_TRIANGULAR || shape.kind == BODY_JUMP)
        for (int64_t i = 0; i < args->count; i++)
            loop.work += body_steps(args, i);
    else
        loop.work = count * args->steps;
    if (shape.kind == BODY_REDUCTION) {
        const struct leap leap = leap_of(args->steps);
        loop.sum = count * (count - 1) / 2 * leap.multiplier + count * leap.increment;
    }
    return loop;
}

int64_t loop_set_init(struct loop_set *set, struct loop_shape shape, uint64_t seed)
{
    *set = (struct loop_set){ .random = seed };
    for (uint32_t callback = 0; callback < BODY_CALLBACKS; callback++)
        for (uint32_t size = 0; size < LOOP_SET_SIZES; size++)
            set->loops[callback][size] = make_loop(shape, callback, size);
    return offset_of(set, count_arrays(set));
}

void loop_set_lay_out(struct loop_set *set, uint64_t *words)
{
    for (uint32_t callback = 0; callback < BODY_CALLBACKS; callback++)
        for (uint32_t size = 0; size < LOOP_SET_SIZES; size++)
            set->loops[callback][size].array = words + offset_of(set, callback % count_arrays(set));

    for (uint32_t callback = 0; callback < count_arrays(set); callback++) {
        const struct body_args *args = &largest(set, callback)->args;
        uint64_t *items = largest(set, callback)->array + BODY_HEADER_WORDS;
        const int64_t count = args->kind == BODY_FILL ? 0 : body_words(args) - BODY_HEADER_WORDS;
        for (int64_t i = 0; i < count; i++)
            if (args->kind == BODY_TRIAD)
                ((double *)items)[i] = (double)i;
            else
                items[i] = (uint64_t)i;
    }
}

/* Returns the array that the stencil reads after that many loops. */
static uint64_t *stencil_source(const struct loop *loop, uint64_t loops)
{
    return loop->array + BODY_HEADER_WORDS + (loops % 2 ? loop->args.count + 2 : 0);
}

const struct loop *loop_set_next(struct loop_set *set)
{
    set->random = set->random * BODY_MULTIPLIER + BODY_INCREMENT;
    const uint32_t bits = (uint32_t)(set->random >> 32);
    struct loop *loop = &set->loops[bits % BODY_CALLBACKS][bits % LOOP_SET_SIZES];
    loop->runs++;
    loop->args.loops = set->runs++;
    if (loop->args.kind == BODY_STENCIL) {
        uint64_t *source = stencil_source(loop, loop->args.loops);
        source[0] = loop->args.loops;
        source[loop->args.count + 1] = loop->args.loops + (uint64_t)loop->args.count + 1;
    }
    return loop;
}

double loop_set_pooled_part(const struct loop_set *set)
{
    uint64_t all = 0, own = 0;
    for (uint32_t callback = 0; callback < BODY_CALLBACKS; callback++)
        for (uint32_t size = 0; size < LOOP_SET_SIZES; size++)
            all += set->loops[callback][size].runs * set->loops[callback][size].work;
    for (uint32_t callback = 0; callback < count_arrays(set); callback++)
        own += largest(set, callback)->array[0];
    return 1 - (double)own / (double)all;
}

/* `last` saves working out the same leap for item after item. */
static bool is_right(const struct loop_set *set, uint32_t callback, int64_t i, struct leap *last)
{
    const struct loop *loop = largest(set, callback);
    const uint64_t *items = loop->array + BODY_HEADER_WORDS;
    const int64_t count = loop->args.count;
    switch (loop->args.kind) {
    case BODY_REDUCTION:
    case BODY_EMPTY:
        return items[i] == (uint64_t)i;
    case BODY_TRIAD:
        return ((const double *)items)[i] ==
               (double)(count + i + (int64_t)(set->runs - 1) * (2 * count + i));
    case BODY_STENCIL:
        return stencil_source(loop, set->runs)[i + 1] == (uint64_t)i + 1 + set->runs;
    case BODY_FILL:
    case BODY_REFILL:
        return items[i] == (uint64_t)i + set->runs - 1;
    default:
        break;
    }
    uint64_t steps = 0;
    for (const struct loop *each = set->loops[callback]; each <= loop; each++)
        steps += i < each->args.count ? each->runs * body_steps(&each->args, i) : 0;
    if (last->steps != steps)
        *last = leap_of(steps);
    return items[i] == (uint64_t)i * last->multiplier + last->increment;
}

bool loop_set_is_right(const struct loop_set *set)
{
    struct leap last = leap_of(0);
    for (uint32_t callback = 0; callback < count_arrays(set); callback++)
        for (int64_t i = 0; i < largest(set, callback)->args.count; i++)
            if (!is_right(set, callback, i, &last))
                return false;
    return true;
}

void run_serial_phase(int64_t items)
{
    uint64_t array[BODY_HEADER_WORDS + 1] = { 0 };
    body(&(struct body_args){ .count = 1, .steps = (uint64_t)items * PLAIN_STEPS }, array, 0, 1);
}
