/* An intrusive circular list. The head is a node that stands for no item. */
#pragma once

#include <stdbool.h>

struct list {
    struct list *prev, *next;
};

/* Visits every node; the body may unlink or free the one it is given. */
#define list_for_each(node, head)                                                                  \
    for (struct list * (node) = (head)->next, *after_ = (node)->next; (node) != (head);            \
         (node) = after_, after_ = (node)->next)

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
