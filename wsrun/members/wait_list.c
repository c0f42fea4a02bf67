#include "wsrun/members/wait_list.h"

#define BUCKET_BITS 8

struct waiter {
    struct waiter *next;
    struct member *member;
    uintptr_t key;
    _Atomic bool is_woken; /* The waker sets it under the lock, when it unlinks the waiter. */
    wait_condition *is_over;
    void *argument;
};

static struct bucket {
    alignas(CACHE_LINE) pthread_mutex_t lock;
    _Atomic uint32_t count; /* It changes under the lock. Raising it comes before step W2. */
    struct waiter *first;
} buckets[1 << BUCKET_BITS];

static struct bucket *bucket_of(uintptr_t key)
{
    return &buckets[wait_list_hash(key, BUCKET_BITS)];
}

/* Returns the link that points to `waiter`, or the last link given NULL. */
static struct waiter **link_to(struct bucket *bucket, const struct waiter *waiter)
{
    struct waiter **link = &bucket->first;
    while (*link != waiter)
        link = &(*link)->next;
    return link;
}

static bool is_woken_or_over(void *argument)
{
    struct waiter *waiter = argument;
    return atomic_load(&waiter->is_woken) || waiter->is_over(waiter->argument);
}

/* The waker holds the lock while it uses the waiter, so taking it makes it safe to return. */
static void sleep_once(struct member *self, uintptr_t key, wait_condition *is_over, void *argument)
{
    struct bucket *bucket = bucket_of(key);
    struct waiter waiter = { .member = self, .key = key, .is_over = is_over, .argument = argument };
    pthread_mutex_lock(&bucket->lock);
    *link_to(bucket, NULL) = &waiter;
    atomic_fetch_add(&bucket->count, 1);
    pthread_mutex_unlock(&bucket->lock);

    member_sleep(self, is_woken_or_over, &waiter);

    HOLD_LOCK(&bucket->lock);
    if (!atomic_load(&waiter.is_woken)) {
        *link_to(bucket, &waiter) = waiter.next;
        atomic_fetch_sub(&bucket->count, 1);
    }
}

void wait_list_wait(struct member *self, uintptr_t key, wait_condition *is_over, void *argument)
{
    while (!member_spin(self, is_over, argument))
        sleep_once(self, key, is_over, argument);
}

void wait_list_wake(uintptr_t key, bool only_one)
{
    struct bucket *bucket = bucket_of(key);
    if (!atomic_load(&bucket->count))
        return;
    HOLD_LOCK(&bucket->lock);
    for (struct waiter **link = &bucket->first, *waiter; (waiter = *link);) {
        if (waiter->key != key) {
            link = &waiter->next;
            continue;
        }
        *link = waiter->next;
        atomic_fetch_sub(&bucket->count, 1);
        atomic_store(&waiter->is_woken, true);
        member_wake(waiter->member);
        if (only_one)
            return;
    }
}

void wait_list_reset(void)
{
    memset(buckets, 0, sizeof buckets);
}
