/* ws_loop_step(), ws_loop_2d() and ws_find_first(). <ws/shapes.h> has their arithmetic. */
#include "libclient/closures/loop.h"
#include "libclient/closures/process_client.h"

struct stepped_loop {
    struct ws_steps_ steps;
    int (*body)(int64_t begin, int64_t end, void *arg);
    void *arg;
};

static int run_steps(int64_t begin, int64_t end, void *context)
{
    const struct stepped_loop *loop = context;
    return loop->body(ws_steps_at_(&loop->steps, begin), ws_steps_at_(&loop->steps, end),
                      loop->arg);
}

int ws_loop_step(const ws_options *options, int64_t begin, int64_t end, int64_t step,
                 int (*body)(int64_t begin, int64_t end, void *arg), void *arg)
{
    struct stepped_loop loop = { .body = body, .arg = arg };
    if (!ws_steps_init_(&loop.steps, begin, end, step))
        return fail(thread_error(), -EINVAL,
                    "the step is 0, or the loop has over 2^63 - 1 indices");
    return closure_loop(options, 0, loop.steps.count, run_steps, &loop, (uintptr_t)body);
}

struct tiled_loop {
    struct ws_grid_ grid;
    int (*body)(ws_rect part, void *arg);
    void *arg;
};

static int run_tiles(int64_t begin, int64_t end, void *context)
{
    const struct tiled_loop *loop = context;
    int value = 0;
    while (!value && begin < end)
        value = loop->body(ws_grid_take_(&loop->grid, &begin, end), loop->arg);
    return value;
}

int ws_loop_2d(const ws_options *options, ws_rect area, int64_t tile_rows, int64_t tile_columns,
               int (*body)(ws_rect part, void *arg), void *arg)
{
    struct tiled_loop loop = { .body = body, .arg = arg };
    if (!ws_grid_init_(&loop.grid, area, tile_rows, tile_columns))
        return fail(thread_error(), -EINVAL,
                    "a tile's size is negative, or the loop has over 2^63 - 1 cells or tiles");
    return closure_loop(options, 0, loop.grid.count, run_tiles, &loop, (uintptr_t)body);
}

struct search_loop {
    struct ws_search_ state;
    int64_t (*search)(int64_t begin, int64_t end, void *arg);
    void *arg;
};

static int run_search(int64_t begin, int64_t end, void *context)
{
    struct search_loop *loop = context;
    if (ws_search_needs_(&loop->state, begin))
        ws_search_note_(&loop->state, begin, end, loop->search(begin, end, loop->arg));
    return 0;
}

int ws_find_first(const ws_options *options, int64_t begin, int64_t end,
                  int64_t (*search)(int64_t begin, int64_t end, void *arg), void *arg,
                  int64_t *found)
{
    if (!search || !found)
        return fail(thread_error(), -EINVAL, "`search` or `found` is NULL");
    struct search_loop loop = { ws_search_of_(begin, end), search, arg };
    ws_options known;
    int r = options_read(options, &known);
    while (r == 0 && ws_search_next_(&loop.state, known.min_grain))
        r = closure_loop(options, loop.state.begin, loop.state.end, run_search, &loop,
                         (uintptr_t)search);
    *found = r ? end : loop.state.found;
    return r;
}
