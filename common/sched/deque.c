#include "common/sched/deque.h"

#include <errno.h>

#include "common/base/sanitizer.h"

#define FIRST_CAPACITY 64

struct deque_array {
    int64_t capacity; /* A power of two. */
    /*
     * The array that this one replaced. Old arrays are kept, since a thief may still be reading
     * one. Together they are smaller than the current array.
     */
    struct deque_array *outgrown;
    /* Every access to an item is relaxed, since the store to `bottom` publishes it. */
    _Atomic(void *) items[];
};

static struct deque_array *array_new(int64_t capacity, struct deque_array *outgrown)
{
    struct deque_array *array = calloc(1, sizeof *array + (size_t)capacity * sizeof *array->items);
    if (array) {
        array->capacity = capacity;
        array->outgrown = outgrown;
    }
    return array;
}

static void *array_get(struct deque_array *array, int64_t index)
{
    return atomic_load_explicit(&array->items[index & (array->capacity - 1)], memory_order_relaxed);
}

static void array_set(struct deque_array *array, int64_t index, void *item)
{
    atomic_store_explicit(&array->items[index & (array->capacity - 1)], item, memory_order_relaxed);
}

int deque_init(struct deque *deque)
{
    struct deque_array *array = array_new(FIRST_CAPACITY, NULL);
    atomic_init(&deque->top, 0);
    atomic_init(&deque->bottom, 0);
    atomic_init(&deque->array, array);
    return array ? 0 : -ENOMEM;
}

void deque_deinit(struct deque *deque)
{
    struct deque_array *array = atomic_exchange(&deque->array, NULL);
    while (array) {
        struct deque_array *outgrown = array->outgrown;
        free(array);
        array = outgrown;
    }
}

int deque_push(struct deque *deque, void *item)
{
    /* Relaxed: the owner reads its own writes. */
    const int64_t bottom = atomic_load_explicit(&deque->bottom, memory_order_relaxed);
    struct deque_array *array = atomic_load_explicit(&deque->array, memory_order_relaxed);
    /*
     * Acquire: a thief reads an element before it advances `top`, so its read comes before this
     * push reuses the element.
     */
    const int64_t top = atomic_load_explicit(&deque->top, memory_order_acquire);

    if (bottom - top == array->capacity) {
        struct deque_array *larger = array_new(2 * array->capacity, array);
        if (!larger)
            return -ENOMEM;
        for (int64_t i = top; i < bottom; i++)
            array_set(larger, i, array_get(array, i));
        /* Release: hands the copies to the acquire load in deque_steal(). */
        atomic_store_explicit(&deque->array, larger, memory_order_release);
        array = larger;
    }
    array_set(array, bottom, item);
    sanitizer_release(item);
    /* This publishes the item to deque_steal(). It is step P1, so it is sequentially consistent. */
    atomic_store(&deque->bottom, bottom + 1);
    return 0;
}

void *deque_pop(struct deque *deque)
{
    /*
     * Only the owner pushes, so an empty deque stays empty. Returning without a write leaves the
     * cache line in the thieves' caches.
     */
    if (deque_is_empty(deque))
        return NULL;

    const int64_t last = atomic_load_explicit(&deque->bottom, memory_order_relaxed) - 1;
    void *item = array_get(atomic_load_explicit(&deque->array, memory_order_relaxed), last);

    /*
     * The owner reserves the item by lowering `bottom`, and then reads `top`. deque_steal() reads
     * the two in the other order. All these accesses are in one total order, so either the thief
     * sees the reservation, or the owner sees `top` at the item and the compare-and-swap decides.
     */
    atomic_store(&deque->bottom, last);
    int64_t top = atomic_load(&deque->top);
    if (top < last)
        return item;
    if (top > last || !atomic_compare_exchange_strong(&deque->top, &top, top + 1))
        item = NULL;
    atomic_store(&deque->bottom, last + 1);
    return item;
}

void *deque_steal(struct deque *deque, const _Atomic uint32_t *word, uint32_t value)
{
    int64_t top = atomic_load(&deque->top);
    if (atomic_load(&deque->bottom) <= top)
        return NULL;
    void *item = array_get(atomic_load_explicit(&deque->array, memory_order_acquire), top);
    if (word && atomic_load(word) != value)
        return NULL;
    if (!atomic_compare_exchange_strong(&deque->top, &top, top + 1))
        return NULL;
    sanitizer_acquire(item);
    return item;
}
