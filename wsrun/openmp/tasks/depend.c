#include "wsrun/openmp/tasks/depend.h"

#include <search.h>
#include <stdatomic.h>

#include "common/base/lock.h"
#include "wsrun/base/report.h"

/* The kind of an omp_depend_t that only reads. Its first word is an address, and its second this.
 */
#define DEPEND_IN 1

struct nodes {
    struct depend_node **items;
    size_t count, capacity;
};

struct depend_node {
    void *task;
    _Atomic uint32_t blockers; /* Its unfinished predecessors. Each lowers this as it finishes. */
    _Atomic uint32_t
        references; /* One until it has finished, and one for each mention in a table. */
    pthread_mutex_t lock;
    _Atomic bool is_finished; /* Set under the lock. */
    struct nodes successors;  /* Under the lock. */
};

/* The children that have used an address since it was last written, and the one that wrote it. */
struct depend_entry {
    const void *address;
    struct depend_entry *next;
    struct depend_node *writer;
    struct nodes readers;
};

static struct depend_node *ref(struct depend_node *node)
{
    atomic_fetch_add(&node->references, 1);
    return node;
}

static void unref(struct depend_node *node)
{
    if (node && atomic_fetch_sub(&node->references, 1) == 1)
        free(node);
}

static void append(struct nodes *nodes, struct depend_node *node)
{
    if (nodes->count == nodes->capacity) {
        nodes->capacity = MAX(2 * nodes->capacity, 4);
        nodes->items = need_memory(reallocarray(nodes->items, nodes->capacity, sizeof(void *)));
    }
    nodes->items[nodes->count++] = node;
}

static void order(struct depend_node *before, struct depend_node *after)
{
    if (!before || before == after || atomic_load(&before->is_finished))
        return;
    HOLD_LOCK(&before->lock);
    if (atomic_load(&before->is_finished))
        return;
    atomic_fetch_add(&after->blockers, 1);
    append(&before->successors, after);
}

/* Forgets the entry's children that have finished, and returns whether any are left. */
static bool prune(struct depend_entry *entry)
{
    size_t kept = 0;
    for (size_t i = 0; i < entry->readers.count; i++) {
        if (atomic_load(&entry->readers.items[i]->is_finished))
            unref(entry->readers.items[i]);
        else
            entry->readers.items[kept++] = entry->readers.items[i];
    }
    entry->readers.count = kept;
    return kept || (entry->writer && !atomic_load(&entry->writer->is_finished));
}

/* Orders `writer`, unless it is NULL, after all of the entry's children, and forgets those. */
static void overwrite(struct depend_entry *entry, struct depend_node *writer)
{
    for (size_t i = 0; i < entry->readers.count; i++) {
        if (writer)
            order(entry->readers.items[i], writer);
        unref(entry->readers.items[i]);
    }
    entry->readers.count = 0;
    if (writer)
        order(entry->writer, writer);
    unref(entry->writer);
    entry->writer = writer ? ref(writer) : NULL;
}

static void entry_free(void *argument)
{
    struct depend_entry *entry = argument;
    overwrite(entry, NULL);
    free(entry->readers.items);
    free(entry);
}

static int compare(const void *a, const void *b)
{
    const uintptr_t x = (uintptr_t)((const struct depend_entry *)a)->address;
    const uintptr_t y = (uintptr_t)((const struct depend_entry *)b)->address;
    return (x > y) - (x < y);
}

/* The table is pruned each time that it has doubled, so its size follows the unfinished tasks. */
static void prune_table(struct depend_table *table)
{
    for (struct depend_entry **link = &table->entries, *entry; (entry = *link);) {
        if (prune(entry)) {
            link = &entry->next;
            continue;
        }
        *link = entry->next;
        tdelete(entry, &table->tree, compare);
        entry_free(entry);
        table->count--;
    }
    table->pruned_count = table->count;
}

static struct depend_entry *entry_for(struct depend_table *table, const void *address)
{
    const struct depend_entry key = { .address = address };
    struct depend_entry **found = tfind(&key, &table->tree, compare);
    if (found)
        return *found;
    if (table->count > 2 * table->pruned_count + 256)
        prune_table(table);
    struct depend_entry *entry = need_memory(malloc(sizeof *entry));
    *entry = (struct depend_entry){ .address = address, .next = table->entries };
    need_memory(tsearch(entry, &table->tree, compare));
    table->count++;
    return table->entries = entry;
}

static void add_reader(struct depend_entry *entry, struct depend_node *node)
{
    order(entry->writer, node);
    struct nodes *readers = &entry->readers;
    if (readers->count == readers->capacity && prune(entry) &&
        readers->count > readers->capacity / 2)
        readers->capacity = readers->count; /* So that it grows, and is not pruned again at once. */
    append(readers, ref(node));
}

/* The compiler writes omp_all_memory as a null address. */
static void add_use(struct depend_table *table, struct depend_node *node, const void *address,
                    bool is_read)
{
    if (is_read) {
        add_reader(entry_for(table, address), node);
    } else if (address) {
        overwrite(entry_for(table, address), node);
    } else {
        for (struct depend_entry *entry = table->entries; entry; entry = entry->next)
            overwrite(entry, node);
        depend_clear(table);
        table->all_memory = ref(node);
    }
}

/*
 * The array has one of two forms. The short one is: the count, how many are written, and then the
 * addresses. The long one is: 0, the count, how many are written, `mutexinoutset` and read, the
 * addresses in that order, and then pointers to omp_depend_t objects.
 */
struct depend_node *depend_add(struct depend_table *table, void *const *depend, void *task)
{
    struct depend_node *node = need_memory(malloc(sizeof *node));
    *node = (struct depend_node){ .task = task, .blockers = 1, .references = 1 };
    order(table->all_memory, node);

    const bool is_short = depend[0];
    const size_t count = (uintptr_t)depend[is_short ? 0 : 1];
    if (!count)
        return node;
    const size_t writes =
        is_short ? (uintptr_t)depend[1] : (uintptr_t)depend[2] + (uintptr_t)depend[3];
    const size_t addresses = is_short ? count : writes + (uintptr_t)depend[4];
    void *const *items = depend + (is_short ? 2 : 5);
    for (size_t i = 0; i < count; i++) {
        void *const *object = items[i];
        if (i < addresses)
            add_use(table, node, items[i], i >= writes);
        else
            add_use(table, node, object[0], (uintptr_t)object[1] == DEPEND_IN);
    }
    return node;
}

bool depend_release(struct depend_node *node)
{
    return atomic_fetch_sub(&node->blockers, 1) == 1;
}

void depend_finish(struct depend_node *node, void (*on_ready)(void *task, void *context),
                   void *context)
{
    pthread_mutex_lock(&node->lock);
    atomic_store(&node->is_finished, true);
    pthread_mutex_unlock(&node->lock);
    for (size_t i = 0; i < node->successors.count; i++)
        if (depend_release(node->successors.items[i]))
            on_ready(node->successors.items[i]->task, context);
    free(node->successors.items);
    unref(node);
}

void depend_clear(struct depend_table *table)
{
    tdestroy(table->tree, entry_free);
    unref(table->all_memory);
    *table = (struct depend_table){ 0 };
}
