/* An intrusive circular list. The head is a node that stands for no item. */
#pragma once

#include "common/base/util.h"

struct list {
    struct list *prev, *next;
};

/* Returns the item that has `node` at that offset, or NULL if the node is the list's head. */
static inline void *list_item(const struct list *head, struct list *node, size_t offset)
{
    return node == head ? NULL : (char *)node - offset;
}

/* Visits each item, a `type` that is linked by its `member`. The body may unlink or free it. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a name. */
#define list_for_each(type, item, head, member)                                                    \
    for (type * item, *next_ = list_item(head, (head)->next, offsetof(type, member));              \
         ((item) = next_) &&                                                                       \
         (next_ = list_item(head, (item)->member.next, offsetof(type, member)), true);)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void list_init(struct list *head)
{
    head->prev = head->next = head;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline void list_append(struct list *head, struct list *node)
{
    *node = (struct list){ .prev = head->prev, .next = head };
    head->prev->next = node;
    head->prev = node;
}

/* Unlinking twice is harmless. */
static inline void list_unlink(struct list *node)
{
    node->prev->next = node->next;
    node->next->prev = node->prev;
    list_init(node);
}
