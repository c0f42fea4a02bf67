/* SPDX-License-Identifier: MIT */
/* A part of <ws/parallel.hpp>: strided and two-dimensional loops, and searches. */
#ifndef WS_PARALLEL_SHAPES_HPP
#define WS_PARALLEL_SHAPES_HPP

#include <ws/parallel/loops.hpp>

namespace ws
{

using rect = ws_rect;

/* Calls body(i) for begin, begin + step and so on, short of `end`. The step may be negative. */
template <typename Body>
void parallel_for(int64_t begin, int64_t end, int64_t step, Body &&body, const options &given = {})
{
    ws_steps_ steps;
    if (!ws_steps_init_(&steps, begin, end, step))
        throw error(EINVAL, "the step is 0, or the loop has over 2^63 - 1 indices");
    const auto call = [&body, begin, step](int64_t number) {
        /* The product may wrap around, although the sum does not. */
        body(static_cast<int64_t>(static_cast<uint64_t>(begin) +
                                  static_cast<uint64_t>(number) * static_cast<uint64_t>(step)));
    };
    parallel_for(0, steps.count, call, given);
}

/* Calls body(row, column) for each cell of the rectangle, or else body(rect) for each part of it.
 */
template <typename Body>
void parallel_for_2d(int64_t row_begin, int64_t row_end, int64_t column_begin, int64_t column_end,
                     Body &&body, const options &given = {})
{
    ws_grid_ grid;
    if (!ws_grid_init_(&grid, rect{ row_begin, row_end, column_begin, column_end }, given.tile_rows,
                       given.tile_columns))
        throw error(EINVAL,
                    "a tile's size is negative, or the loop has over 2^63 - 1 cells or tiles");
    const auto call = [&body, &grid](int64_t next, int64_t end) {
        while (next < end) {
            const rect part = ws_grid_take_(&grid, &next, end);
            if constexpr (std::is_invocable_v<Body &, int64_t, int64_t>) {
                for (int64_t row = part.row_begin; row < part.row_end; row++)
                    for (int64_t column = part.column_begin; column < part.column_end; column++)
                        body(int64_t{ row }, int64_t{ column });
            } else {
                body(part);
            }
        }
    };
    parallel_for(0, grid.count, call, given);
}

/*
 * Returns the lowest index of [begin, end) for which matches(i) is true. It returns `end` if there
 * is none, or if the search was stopped. It may test some indices beyond the first match.
 */
template <typename Predicate>
int64_t parallel_find_first(int64_t begin, int64_t end, Predicate &&matches,
                            const options &given = {})
{
    ws_search_ search = ws_search_of_(begin, end);
    const auto call = [&matches, &search](int64_t first, int64_t last) {
        int64_t i = ws_search_needs_(&search, first) ? first : last;
        while (i < last && !matches(int64_t{ i }))
            i++;
        ws_search_note_(&search, first, last, i);
    };
    while (ws_search_next_(&search, given.grain)) {
        parallel_for(search.begin, search.end, call, given);
        if (given.stop && given.stop->requested())
            return end;
    }
    return search.found;
}

/* Does what std::find_if does, for iterators with random access. */
template <typename Iterator, typename Predicate>
Iterator parallel_find_if(Iterator first, Iterator last, Predicate &&matches,
                          const options &given = {})
{
    using distance = typename std::iterator_traits<Iterator>::difference_type;
    const auto test = [&matches, first](int64_t i) {
        return static_cast<bool>(matches(*(first + static_cast<distance>(i))));
    };
    return first + static_cast<distance>(parallel_find_first(0, last - first, test, given));
}

} // namespace ws

#endif
