#include "bench/tasks/kernels.h"

#include <endian.h>
#include <math.h>
#include <nettle/sha1.h>
#include <string.h>

static void hash_with_number(struct uts_node *node, const uint8_t *prefix, size_t size,
                             uint32_t number)
{
    struct sha1_ctx context;
    number = htobe32(number);
    sha1_init(&context);
    sha1_update(&context, size, prefix);
    sha1_update(&context, sizeof number, (const uint8_t *)&number);
    sha1_digest(&context, sizeof node->state, node->state);

    memcpy(&number, node->state + 16, sizeof number);
    const double u = (be32toh(number) & 0x7fffffff) / 2147483648.0;
    if (node->tree == 3)
        node->children = node->depth == 0 ? 2000 : u < 0.124875 ? 8 : 0;
    else
        node->children = node->depth < 10 ? (uint32_t)fmin(log(1 - u) / log(1 - 1.0 / 5), 100) : 0;
}

void uts_root(struct uts_node *root, uint32_t tree)
{
    *root = (struct uts_node){ .tree = tree };
    hash_with_number(root, root->state, 16, tree == 3 ? 42 : 19);
}

void uts_child(struct uts_node *child, const struct uts_node *parent, uint32_t index)
{
    *child = (struct uts_node){ .tree = parent->tree, .depth = parent->depth + 1 };
    hash_with_number(child, parent->state, sizeof parent->state, index);
}

/* NOLINTNEXTLINE(misc-no-recursion): once per row. */
static uint64_t count_solutions(uint32_t full, uint32_t columns, uint32_t left, uint32_t right)
{
    const struct board board = { full, columns, left, right };
    uint64_t count = columns == full;
    for (uint32_t choices = board_choices(board); choices; choices &= choices - 1) {
        const struct board next = board_with(board, choices & -choices);
        count += count_solutions(full, next.columns, next.left, next.right);
    }
    return count;
}

uint64_t queens_serially(struct board board)
{
    return count_solutions(board.full, board.columns, board.left, board.right);
}

uint64_t burn(uint64_t x, uint32_t steps)
{
    while (steps--)
        x = (x ^ x >> 29) * UINT64_C(6364136223846793005);
    return x;
}
