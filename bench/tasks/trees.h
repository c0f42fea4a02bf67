/*
 * The fork/join workloads, written once for every pool in C or C++. Define the type CONTEXT and
 * JOIN2(context, f, a, g, b) first, with the meaning of ws_join2().
 */
#pragma once

#include "bench/tasks/kernels.h"

/* NOLINTBEGIN(misc-no-recursion) */

struct fib_call {
    uint64_t n, value;
};

static int fib(CONTEXT *context, void *arg)
{
    struct fib_call *call = (struct fib_call *)arg;
    call->value = call->n;
    if (call->n < 2)
        return 0;
    struct fib_call a = { call->n - 1, 0 }, b = { call->n - 2, 0 };
    JOIN2(context, fib, &a, fib, &b);
    call->value = a.value + b.value;
    return 0;
}

/* The subtrees of some of a node's children. */
struct uts_call {
    const struct uts_node *parent;
    uint32_t first, count;
    uint64_t nodes, leaves, depth;
};

static int uts(CONTEXT *context, void *arg)
{
    struct uts_call *call = (struct uts_call *)arg;
    struct uts_call a = { call->parent, call->first, call->count / 2, 0, 0, 0 };
    struct uts_call b = { call->parent, call->first + a.count, call->count - a.count, 0, 0, 0 };
    if (call->count > 1) {
        JOIN2(context, uts, &a, uts, &b);
    } else {
        struct uts_node node;
        uts_child(&node, call->parent, call->first);
        const struct uts_call below = { &node, 0, node.children, 0, 0, 0 };
        a = below;
        if (node.children)
            uts(context, &a);
        b.nodes = 1;
        b.leaves = !node.children;
        b.depth = node.depth;
    }
    call->nodes = a.nodes + b.nodes;
    call->leaves = a.leaves + b.leaves;
    call->depth = a.depth > b.depth ? a.depth : b.depth;
    return 0;
}

/* The ways to go on with a queen on one of `choices`. It forks for the first rows only. */
#define FORKED_ROWS 6

struct queens_call {
    struct board board;
    uint32_t choices;
    uint64_t count;
};

static int queens(CONTEXT *context, void *arg)
{
    struct queens_call *call = (struct queens_call *)arg;
    const uint32_t queen = call->choices & -call->choices;
    const struct board next = board_with(call->board, queen);
    struct queens_call a = { next, board_choices(next), 0 };
    struct queens_call b = { call->board, call->choices ^ queen, 0 };
    if (queen && __builtin_popcount(call->board.columns) >= FORKED_ROWS)
        a.count = queens_serially(call->board);
    else if (queen)
        JOIN2(context, queens, &a, queens, &b);
    call->count = a.count + b.count;
    return 0;
}

/* NOLINTEND(misc-no-recursion) */

static inline struct tree_answer solve_tree(CONTEXT *context, struct tree_args args)
{
    struct tree_answer answer = { 0, 0, 0 };
    if (args.kind == TREE_FIB) {
        struct fib_call call = { args.size, 0 };
        fib(context, &call);
        answer.count = call.value;
    } else if (args.kind == TREE_QUEENS) {
        struct queens_call call = { { (1U << args.size) - 1, 0, 0, 0 }, (1U << args.size) - 1, 0 };
        queens(context, &call);
        answer.count = call.count;
    } else {
        struct uts_node root;
        uts_root(&root, args.size);
        struct uts_call call = { &root, 0, root.children, 0, 0, 0 };
        uts(context, &call);
        answer.count = call.nodes + 1;
        answer.leaves = call.leaves;
        answer.depth = call.depth;
    }
    return answer;
}
