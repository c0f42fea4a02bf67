/* What the tests agree on with the module of shapes. The loops' bodies serve for closures too. */
#pragma once

#include <stdatomic.h>
#include <ws/module.h>

#define SHAPES BUILT("tests/modules/.libs/shapes.so")

/* The arguments of the callbacks named "fail_...". */
struct failure {
    int64_t index;
    int status;
    char text[400];
};

#define SHAPE_CELLS 100000

/* The one range of "run_shape". */
struct shape {
    /* What to do. */
    enum {
        SHAPE_STEPS,
        SHAPE_RECT,
        SHAPE_SEARCH
    } kind;
    int64_t begin, end, step;
    ws_rect area;
    int64_t tile_rows, tile_columns;
    int64_t first_match; /* From here on, every seventh index matches. */

    /* What happened. */
    int64_t found;
    _Atomic uint64_t calls, tested, faults;
    _Atomic uint8_t visits[SHAPE_CELLS];
};

static inline uint64_t shape_distance(int64_t a, int64_t b)
{
    return a < b ? (uint64_t)b - (uint64_t)a : (uint64_t)a - (uint64_t)b;
}

static inline void shape_visit(struct shape *shape, uint64_t cell)
{
    if (cell < SHAPE_CELLS)
        shape->visits[cell]++;
    else
        shape->faults++;
}

static inline int shape_visit_steps(int64_t begin, int64_t end, void *context)
{
    struct shape *shape = context;
    const uint64_t stride = shape_distance(0, shape->step);
    shape->faults += shape_distance(shape->begin, begin) % stride != 0;
    for (int64_t i = begin; shape->step > 0 ? i < end : i > end;) {
        shape_visit(shape, shape_distance(shape->begin, i) / stride);
        if (__builtin_add_overflow(i, shape->step, &i))
            break;
    }
    return 0;
}

static inline int shape_visit_rect(ws_rect part, void *context)
{
    struct shape *shape = context;
    const ws_rect area = shape->area;
    shape->calls++;
    shape->faults +=
        part.row_end <= part.row_begin || part.column_end <= part.column_begin ||
        (shape->tile_rows && part.row_end - part.row_begin > shape->tile_rows) ||
        (shape->tile_columns && part.column_end - part.column_begin > shape->tile_columns);
    for (int64_t row = part.row_begin; row < part.row_end; row++)
        for (int64_t column = part.column_begin; column < part.column_end; column++)
            shape_visit(shape,
                        (uint64_t)((row - area.row_begin) * (area.column_end - area.column_begin) +
                                   (column - area.column_begin)));
    return 0;
}

static inline int64_t shape_search(int64_t begin, int64_t end, void *context)
{
    struct shape *shape = context;
    int64_t i = begin;
    while (i < end && (i < shape->first_match || shape_distance(i, shape->first_match) % 7))
        i++;
    shape->tested += shape_distance(begin, i);
    return i;
}
