/* SPDX-License-Identifier: MIT */
/*
 * A part of <ws/module.h>: how strided, two-dimensional and find-first loops are mapped onto a
 * plain loop over [0, count). Modules, libwsclient and <ws/parallel.hpp> all use this. Only ws_rect
 * is public; ws_loop_2d(3) has the calls.
 */
#ifndef WS_SHAPES_H
#define WS_SHAPES_H

#include <stdbool.h>
#include <stdint.h>

/* The rows [row_begin, row_end) of the columns [column_begin, column_end). */
typedef struct ws_rect {
    int64_t row_begin, row_end, column_begin, column_end;
} ws_rect;

/* The indices begin, begin + step and so on, which stop short of `end`. There are `count`. */
struct ws_steps_ {
    int64_t begin, end, step, count;
};

/* Returns false if the step is 0, or there are over INT64_MAX indices. */
static inline bool ws_steps_init_(struct ws_steps_ *steps, int64_t begin, int64_t end, int64_t step)
{
    const int64_t low = step > 0 ? begin : end, high = step > 0 ? end : begin;
    const uint64_t stride = step > 0 ? (uint64_t)step : 0 - (uint64_t)step;
    const uint64_t count =
        step && low < high ? ((uint64_t)high - (uint64_t)low - 1) / stride + 1 : 0;
    steps->begin = begin;
    steps->end = end;
    steps->step = step;
    steps->count = (int64_t)count;
    return step && count <= INT64_MAX;
}

/* Returns the index with that number, or `end` for the number past the last. */
static inline int64_t ws_steps_at_(const struct ws_steps_ *steps, int64_t number)
{
    return number < steps->count
               ? (int64_t)((uint64_t)steps->begin + (uint64_t)number * (uint64_t)steps->step)
               : steps->end;
}

/* A rectangle that is cut into `count` tiles, which are numbered row by row. */
struct ws_grid_ {
    struct ws_steps_ rows, columns;
    int64_t count;
    bool joins_tiles; /* Whether each tile is one cell, and adjacent ones may be passed together. */
};

/* Returns false if a tile's size is negative, or there are over INT64_MAX tiles. */
static inline bool ws_grid_init_(struct ws_grid_ *grid, ws_rect area, int64_t tile_rows,
                                 int64_t tile_columns)
{
    grid->joins_tiles = !tile_rows && !tile_columns;
    const int64_t unset = grid->joins_tiles ? 1 : INT64_MAX;
    return tile_rows >= 0 && tile_columns >= 0 &&
           ws_steps_init_(&grid->rows, area.row_begin, area.row_end,
                          tile_rows ? tile_rows : unset) &&
           ws_steps_init_(&grid->columns, area.column_begin, area.column_end,
                          tile_columns ? tile_columns : unset) &&
           !__builtin_mul_overflow(grid->rows.count, grid->columns.count, &grid->count);
}

/* Takes the next rectangle from the tiles [*next, end), of which there must be one at least. */
static inline ws_rect ws_grid_take_(const struct ws_grid_ *grid, int64_t *next, int64_t end)
{
    const int64_t across = grid->columns.count, row = *next / across, column = *next % across;
    const int64_t most = grid->joins_tiles ? end - *next : 1;
    const int64_t width = most < across - column ? most : across - column;
    const int64_t height = width == across ? most / across : 1;
    const ws_rect rect = { ws_steps_at_(&grid->rows, row), ws_steps_at_(&grid->rows, row + height),
                           ws_steps_at_(&grid->columns, column),
                           ws_steps_at_(&grid->columns, column + width) };
    *next += width * height;
    return rect;
}

/*
 * A search is a loop over one stretch of its indices after another. Each stretch is twice as long
 * as the last, so the search takes about as long as the indices before its first match do.
 */
struct ws_search_ {
    int64_t begin, end; /* The present stretch. */
    int64_t limit;
    /* The lowest match so far, or `limit`. Each loop's end orders it, so it is relaxed. */
    int64_t found;
};

static inline struct ws_search_ ws_search_of_(int64_t begin, int64_t end)
{
    const struct ws_search_ search = { begin, begin, end, end };
    return search;
}

/* Moves on to the next stretch. Returns false if there is none, or the last one had a match. */
static inline bool ws_search_next_(struct ws_search_ *search, int64_t min_grain)
{
    if (search->end >= search->limit || search->found != search->limit)
        return false;
    const uint64_t left = (uint64_t)search->limit - (uint64_t)search->end;
    uint64_t half = (uint64_t)search->end - (uint64_t)search->begin;
    if (!half)
        half = min_grain > 128 ? (uint64_t)min_grain : 128;
    search->begin = search->end;
    search->end = half < left / 2 ? (int64_t)((uint64_t)search->end + 2 * half) : search->limit;
    return true;
}

/* Whether a chunk that starts at `begin` could still have the first match. */
static inline bool ws_search_needs_(const struct ws_search_ *search, int64_t begin)
{
    return begin < __atomic_load_n(&search->found, __ATOMIC_RELAXED);
}

/* Records what the search of the chunk [begin, end) returned. */
static inline void ws_search_note_(struct ws_search_ *search, int64_t begin, int64_t end,
                                   int64_t index)
{
    int64_t lowest = __atomic_load_n(&search->found, __ATOMIC_RELAXED);
    while (begin <= index && index < end && index < lowest &&
           !__atomic_compare_exchange_n(&search->found, &lowest, index, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
        continue;
}

#endif
