/*
 * The loops that one process runs, and what they must give, worked out without their code.
 *
 * A program has several loops in its source, and runs each on sizes that change. So each next loop
 * is drawn at random from BODY_CALLBACKS callbacks and LOOP_SET_SIZES sizes. Each callback has its
 * own array and its own cost per item, and the sizes are from 0.5 to 1.5 times the mean. Bodies
 * that sweep a whole array keep one array and one size, and only their callbacks and arguments
 * vary.
 */
#pragma once

#include <stdbool.h>

#include "bench/body.h"

#define LOOP_SET_SIZES 5

struct loop {
    struct body_args args;
    uint64_t *array;
    double size;   /* Its cost over the mean cost. */
    uint64_t work; /* The sum of body_steps(). */
    uint64_t sum;  /* What it must return. */
    uint64_t runs;
};

struct loop_set {
    struct loop loops[BODY_CALLBACKS][LOOP_SET_SIZES];
    uint64_t random, runs;
};

struct loop_shape {
    enum body_kind kind;
    int64_t items; /* The mean number of items. For BODY_JUMP, the plain items that it equals. */
    int64_t first_slow; /* Only for BODY_JUMP, which has 1,000 items. */
    bool has_one_size;
};

/* Fills in all but the arrays, and returns how many words those need. */
int64_t loop_set_init(struct loop_set *set, struct loop_shape shape, uint64_t seed);

/* Gives the loops their arrays, with their first values. */
void loop_set_lay_out(struct loop_set *set, uint64_t *words);

/* Draws the next loop, and counts it as run. */
const struct loop *loop_set_next(struct loop_set *set);

/* Returns the part of all the work so far that the calling thread did not run itself. */
double loop_set_pooled_part(const struct loop_set *set);

/* Whether every item has the value that the loops so far should have given it. */
bool loop_set_is_right(const struct loop_set *set);

/* Runs a serial phase that costs as much as that many plain items. */
void run_serial_phase(int64_t items);
