/* The trees with a ws_fork() and a ws_join() at every branch. */
#include "bench/tasks/module.h"

#define CONTEXT ws_task
#define JOIN2(task, f, a, g, b)                                                                    \
    do {                                                                                           \
        ws_child child;                                                                            \
        ws_fork(task, &child, g, b);                                                               \
        f(task, a);                                                                                \
        ws_join(task, &child);                                                                     \
    } while (0)
#include "bench/tasks/trees.h"

int tree_by_fork(ws_task *task)
{
    *(struct tree_answer *)ws_result(task) =
        solve_tree(task, *(const struct tree_args *)ws_args(task));
    return 0;
}
