/* The serial parts of the task workloads, which every native pool calls in one shared object. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* A node of the Unbalanced Tree Search benchmark's tree T1 or T3 (Olivier and others, 2006). */
struct uts_node {
    uint8_t state[20];
    uint32_t tree, depth;
    uint32_t children;
};

void uts_root(struct uts_node *root, uint32_t tree);
void uts_child(struct uts_node *child, const struct uts_node *parent, uint32_t index);

/* The squares of the next row that are attacked, from each direction. */
struct board {
    uint32_t full, columns, left, right;
};

uint64_t queens_serially(struct board board);

/* A chain of dependent steps, of about a nanosecond each. */
uint64_t burn(uint64_t x, uint32_t steps);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

static inline uint32_t board_choices(struct board board)
{
    return board.full & ~(board.columns | board.left | board.right);
}

static inline struct board board_with(struct board board, uint32_t queen)
{
    const struct board next = { board.full, board.columns | queen, (board.left | queen) << 1,
                                (board.right | queen) >> 1 };
    return next;
}

enum tree_kind {
    TREE_FIB,
    TREE_UTS,
    TREE_QUEENS
};

struct tree_args {
    uint32_t kind, size; /* The size of a UTS is its tree's number. */
};

struct tree_answer {
    uint64_t count, leaves, depth;
};

/* The unbalanced map-reduce: the second quarter of its items cost 16 times the rest. */
#define UNEVEN_ITEMS 10000

static inline uint64_t uneven_item(int64_t i)
{
    return burn((uint64_t)i, i / (UNEVEN_ITEMS / 4) == 1 ? 1024 : 64);
}

/* The actors pass on this many messages, each this many times. */
#define MESSAGES 200
#define HOPS     100000

/* A foreach item of about a microsecond. */
#define STREAM_ITEMS 100000
#define STREAM_STEPS 650
