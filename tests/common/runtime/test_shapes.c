/* Strided, two-dimensional and find-first loops, both as closures and inside a module's task. */
#include "tests/modules/shapes.h"
#include "tests/support/model.h"

static struct model m;
static struct shape *shape;

static int run_as_closure(void)
{
    if (shape->kind == SHAPE_STEPS)
        return ws_loop_step(NULL, shape->begin, shape->end, shape->step, shape_visit_steps, shape);
    if (shape->kind == SHAPE_RECT)
        return ws_loop_2d(NULL, shape->area, shape->tile_rows, shape->tile_columns,
                          shape_visit_rect, shape);
    return ws_find_first(NULL, shape->begin, shape->end, shape_search, shape, &shape->found);
}

static int run_in_module(void)
{
    ws_job job = WS_JOB(.ranges = &(ws_range){ shape, sizeof *shape, 0 }, .range_count = 1);
    CHECK_EQ(ws_resolve(m.client, SHAPES, "run_shape", &job.callback), 0);
    return ws_parallel_for(m.client, &job);
}

static int (*const ways[])(void) = { run_as_closure, run_in_module };

#define for_each_way(run) for (int (*const *(run))(void) = ways; (run) < ways + 2; (run)++)

static void open_pool(void)
{
    test_setenv("WSD_SOCKET", "socket");
    m = model_open(4);
    shape = fixture_alloc(&m.fixture, sizeof *shape);
}

static void check_each_visited_once(uint64_t count)
{
    CHECK_EQ(shape->faults, 0);
    for (uint64_t i = 0; i < SHAPE_CELLS; i++)
        if (shape->visits[i] != (i < count))
            test_fail(__FILE__, __LINE__, "cell %d had %d visits", (int)i, shape->visits[i]);
}

static void check_steps(int (*run)(void))
{
    static const int64_t cases[][4] = {
        { 0, 100000, 1, 100000 },
        { -7, 299993, 3, 100000 },
        { 5, 6, 1000, 1 },
        { 99999, -1, -1, 100000 },
        { 10, -10, -7, 3 },
        { 5, 5, 1, 0 },
        { 5, 0, 2, 0 },
        { 0, 5, -2, 0 },
        { INT64_MIN, INT64_MAX, INT64_C(1) << 48, 65536 },
        { INT64_MAX, INT64_MIN, INT64_MIN, 2 },
        { INT64_MAX - 10, INT64_MAX, 3, 4 },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        *shape = (struct shape){ .begin = cases[i][0], .end = cases[i][1], .step = cases[i][2] };
        CHECK_EQ(run(), 0);
        check_each_visited_once((uint64_t)cases[i][3]);
    }
}

static void check_rects(int (*run)(void))
{
    static const struct {
        ws_rect area;
        int64_t tile_rows, tile_columns, cells, tiles;
    } cases[] = {
        { { 0, 300, 0, 333 }, 0, 0, 99900, 0 },
        { { -5, -3, 7, 50007 }, 0, 0, 100000, 0 },
        { { 0, 100000, -1, 0 }, 0, 0, 100000, 0 },
        { { 0, 300, 0, 333 }, 64, 100, 99900, 20 },
        { { 0, 300, 0, 333 }, 7, 0, 99900, 43 },
        { { 0, 300, 0, 333 }, 0, 1, 99900, 333 },
        { { 3, 3, 0, 10 }, 0, 0, 0, 0 },
        { { 0, 10, 5, -5 }, 2, 2, 0, 0 },
        { { INT64_MAX - 3, INT64_MAX, INT64_MIN, INT64_MIN + 5 }, 2, 2, 15, 6 },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        *shape = (struct shape){ SHAPE_RECT, .area = cases[i].area, .tile_rows = cases[i].tile_rows,
                                 .tile_columns = cases[i].tile_columns };
        CHECK_EQ(run(), 0);
        check_each_visited_once((uint64_t)cases[i].cells);
        CHECK(!cases[i].tiles || shape->calls == (uint64_t)cases[i].tiles);
    }
}

/* The ranges without an end would take centuries, unless the search stops soon after its match. */
static void check_searches(int (*run)(void))
{
    static const int64_t cases[][4] = {
        { 0, 1000, 0, 0 },
        { 0, 1000, 999, 999 },
        { 0, 1000, 1000, 1000 },
        { -5, 100000, -9, -2 },
        { 7, 7, 0, 7 },
        { 7, 3, 0, 3 },
        { 0, INT64_MAX, 255, 255 },
        { 0, INT64_MAX, 256, 256 },
        { 0, INT64_MAX, 3000000, 3000000 },
        { INT64_MIN, INT64_MAX, INT64_MIN + 70000, INT64_MIN + 70000 },
        { INT64_MAX - 1000, INT64_MAX, INT64_MAX, INT64_MAX },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        *shape =
            (struct shape){ SHAPE_SEARCH, cases[i][0], cases[i][1], .first_match = cases[i][2] };
        CHECK_EQ(run(), 0);
        CHECK_EQ(shape->found, cases[i][3]);
        CHECK(shape->tested <= 2 * shape_distance(shape->begin, shape->found) + 256);
    }
}

TEST(every_index_is_visited_once_and_the_first_match_is_found)
{
    open_pool();
    for_each_way(run)
    {
        check_steps(*run);
        check_rects(*run);
        check_searches(*run);
    }
    model_close(&m);
}

TEST(impossible_shapes_are_refused)
{
    open_pool();
    for_each_way(run)
    {
        const int status = *run == run_as_closure ? -EINVAL : EINVAL;
        *shape = (struct shape){ .end = 10 };
        CHECK_FAILS((*run)(), status, "step");
        *shape = (struct shape){ .begin = INT64_MIN, .end = INT64_MAX, .step = 1 };
        CHECK_FAILS((*run)(), status, "indices");
        *shape = (struct shape){ SHAPE_RECT, .area = { 0, 1, 0, 1 }, .tile_rows = -1 };
        CHECK_FAILS((*run)(), status, "negative");
        *shape = (struct shape){ SHAPE_RECT, .area = { 0, INT64_C(1) << 32, 0, INT64_C(1) << 32 } };
        CHECK_FAILS((*run)(), status, "tiles");
        CHECK_EQ(shape->calls, 0);
    }
    CHECK_FAILS(ws_loop_step(NULL, 0, 1, 1, NULL, NULL), -EINVAL, "NULL");
    CHECK_FAILS(ws_loop_2d(NULL, (ws_rect){ 0 }, 0, 0, NULL, NULL), -EINVAL, "NULL");
    CHECK_FAILS(ws_find_first(NULL, 0, 1, shape_search, shape, NULL), -EINVAL, "NULL");
    model_close(&m);
}
