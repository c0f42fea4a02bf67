/* Explicit tasks. */
#include <pthread.h>

#include "tests/wsrun/programs/cases.h"

/* NOLINTBEGIN(misc-no-recursion): recursion is what tasks are for. */

/* The depth shows a task that ran inside a wait of one that is not its ancestor. */
static __thread int depth;

static long fib(int n, int level)
{
    long a = n, b = 0;
    NEED(depth < level);
    const int outer = depth;
    depth = level;
    if (n >= 2) {
#pragma omp task shared(a)
        a = fib(n - 1, level + 1);
#pragma omp task shared(b)
        b = fib(n - 2, level + 1);
#pragma omp taskwait
    }
    depth = outer;
    return a + b;
}

CASE(a_tree_of_tasks_runs_only_descendants_in_its_waits)
{
    for (int round = 0; round < 40; round++) {
        long answer = 0;
#pragma omp parallel num_threads(1 + round % 5)
#pragma omp single
        answer = fib(18, 1);
        NEED(answer == 2584);
    }
}

static atomic_long leaves;

static void grow(int levels)
{
    if (!levels)
        leaves++;
    for (int i = 0; levels && i < 3; i++) {
#pragma omp task
        grow(levels - 1);
    }
}

CASE(a_group_and_a_barrier_wait_for_all_descendants)
{
    for (int round = 0; round < 30; round++) {
        leaves = 0;
#pragma omp parallel num_threads(1 + round % 4)
        {
#pragma omp single
            {
#pragma omp taskgroup
                grow(6);
                NEED(leaves == 729);
                grow(6);
            }
            NEED(leaves == 2 * 729);
        }
    }
}

static void chain(long left)
{
    leaves++;
    if (left) {
#pragma omp task
        chain(left - 1);
    }
}

CASE(a_long_chain_of_tasks_needs_little_stack)
{
#pragma omp parallel num_threads(2)
    for (int i = 0; i < 4; i++) {
#pragma omp task
        chain(i < 3 ? 0 : 199996);
    }
    NEED(leaves == 400000);
}

static void detached_chain(long left)
{
    omp_event_handle_t event = 0;
    leaves++;
    if (left) {
#pragma omp task detach(event)
        {
            omp_fulfill_event(event);
            detached_chain(left - 1);
        }
    }
}

CASE(a_long_chain_of_detached_tasks_needs_little_stack)
{
#pragma omp parallel num_threads(1)
    {
        for (int i = 0; i < 100; i++) {
#pragma omp task
            leaves++;
        }
        detached_chain(99999);
    }
    NEED(leaves == 100100);
}
/* NOLINTEND(misc-no-recursion) */

CASE(a_task_from_after_a_barrier_runs_in_no_member_that_is_still_there)
{
#pragma omp parallel num_threads(2)
    for (int round = 1; round <= 100000; round++) {
#pragma omp barrier
        depth = round;
#pragma omp task
        NEED(depth == round);
    }
}

/* The test looks for the task's word in the output. */
UNLISTED_CASE(last_task)
{
    omp_event_handle_t event = 0;
#pragma omp task detach(event) depend(out : leaves)
    leaves++;
#pragma omp task depend(in : leaves)
    printf("ran after %ld\n", leaves);
    omp_fulfill_event(event);
}

CASE(a_task_belongs_to_the_region_that_made_it)
{
    for (int round = 0; round < 3000; round++) {
        const int size = 1 + round * 3 % 4;
        atomic_int ran = 0;
#pragma omp parallel num_threads(size)
#pragma omp master
        for (int i = 0; i < 3; i++) {
#pragma omp task
            ran += omp_get_num_threads() == size && omp_get_thread_num() < size;
        }
        NEED(ran == 3);
    }
}

/* With `waits`, the member that makes the tasks also waits for some of their dependences. */
static void check_dependences(bool waits)
{
    unsigned cells[600] = { 0 }, expected[600] = { 0 };
#pragma omp parallel num_threads(4)
#pragma omp single
    {
        for (unsigned i = 0, seed = 1; i < 20000; i++) {
            seed = seed * 1664525 + 1013904223;
            const unsigned range = i % 2000 < 1000 ? 5 : 600;
            const unsigned from = (seed >> 8) % range, to = (seed >> 20) % range;
            expected[to] = expected[to] * 3 + expected[from] + i;
#pragma omp task depend(in : cells[from]) depend(inout : cells[to]) if (!waits || i % 97)
            cells[to] = cells[to] * 3 + cells[from] + i;
        }
        if (waits) {
#pragma omp taskwait depend(in : cells[0])
            NEED(cells[0] == expected[0]);
        }
    }
    NEED(memcmp(cells, expected, sizeof cells) == 0);
}

CASE(dependences_give_the_serial_answer)
{
    check_dependences(false);
}

CASE(waits_for_dependences_give_the_serial_answer)
{
    check_dependences(true);
}

struct promise {
    omp_event_handle_t event;
    int value;
};

static void *fulfil(void *argument)
{
    struct promise *promise = argument;
    promise->value = 7;
    omp_fulfill_event(promise->event);
    return NULL;
}

CASE(any_thread_may_complete_a_detached_task)
{
    for (int round = 0; round < 60; round++) {
        struct promise promise = { 0 };
        pthread_t thread;
        int seen = 0;
#pragma omp parallel num_threads(1 + round % 3)
#pragma omp single
        {
            omp_event_handle_t event = 0;
#pragma omp task detach(event) depend(out : promise)
            {
                promise.event = event;
                NEED(pthread_create(&thread, NULL, fulfil, &promise) == 0);
            }
#pragma omp task depend(in : promise)
            seen = promise.value;
        }
        NEED(seen == 7 && pthread_join(thread, NULL) == 0);
    }
}

CASE(taskloops_and_groups_reduce)
{
    for (int size = 1; size <= 4; size++) {
        long sum = 0, count = 0;
#pragma omp parallel num_threads(size) reduction(task, + : count)
#pragma omp single
        {
#pragma omp taskloop grainsize(7) reduction(+ : sum)
            for (int i = 1000; i > 0; i -= 2)
                sum += i;
            for (int i = 0; i < 500; i++) {
#pragma omp task in_reduction(+ : count)
                count++;
            }
        }
        NEED(sum == 250500 && count == 500);
    }
}

/* The test sets OMP_MAX_TASK_PRIORITY. */
UNLISTED_CASE(priorities)
{
    int last = 10;
#pragma omp parallel num_threads(1)
    for (int i = 0; i < 30; i++) {
#pragma omp task priority(i * 7 % 10)
        {
            NEED(i * 7 % 10 <= last);
            last = i * 7 % 10;
        }
    }
    NEED(last == 0);
}
