#include "daemon/modules/thread_data.h"

#include <string.h>

#include "daemon/faults/module_env.h"
#include "daemon/modules/shared_locks.h"

/* Keys below this are the C library's. A shared library may have given a module such a key. */
#define FIRST_KEY PTHREAD_KEYS_MAX

struct key {
    const struct loader *client; /* NULL if the key is free. */
    void (*destroy)(void *value);
};

struct destructor {
    struct destructor *next;
    void (*destroy)(void *object);
    void *object;
    uintptr_t in_module;
};

/*
 * One thread's values and destructors. They are under modules_mutex(), except that a thread gets
 * and sets its own values without it.
 */
struct thread_data {
    struct list link;
    bool is_dedicated;
    void **values;
    size_t value_count;
    struct destructor *destructors; /* The newest is first. */
};

/* These three are under modules_mutex(), which is "the lock" in this file. */
static struct key *keys;
static size_t key_count;
static struct list threads = { &threads, &threads };

static _Thread_local struct thread_data *own;
static _Thread_local bool is_dedicated;

/* Returns this thread's data, or NULL if out of memory. Needs the lock. */
static struct thread_data *find_or_add_own(void)
{
    if (!own && (own = calloc(1, sizeof *own))) {
        own->is_dedicated = is_dedicated;
        list_append(&threads, &own->link);
    }
    return own;
}

void thread_data_dedicate(void)
{
    is_dedicated = true;
}

/* Needs the lock. */
static int add_key(struct key key, pthread_key_t *out)
{
    size_t index = key_count, held = 0;
    for (size_t i = key_count; i-- > 0;) {
        held += keys[i].client == key.client;
        index = keys[i].client ? index : i;
    }
    if (held == PTHREAD_KEYS_MAX)
        return EAGAIN;
    if (index == key_count) {
        struct key *larger = reallocarray(keys, key_count + 1, sizeof *keys);
        if (!larger)
            return ENOMEM;
        keys = larger;
        key_count++;
    }
    keys[index] = key;
    *out = (pthread_key_t)(FIRST_KEY + index);
    return 0;
}

int thread_data_create_key(pthread_key_t *out, void (*destroy)(void *value))
{
    const struct module_env *module = module_env_current();
    if (!module) /* This is a shared library's thread, which is calling back. */
        return pthread_key_create(out, destroy);
    HOLD_LOCK(modules_mutex());
    return add_key((struct key){ module->code, destroy }, out);
}

/* Needs the lock. */
static void remove_key(size_t index)
{
    keys[index] = (struct key){ 0 };
    list_for_each(struct thread_data, thread, &threads, link)
        if (index < thread->value_count)
            thread->values[index] = NULL;
}

int thread_data_delete_key(pthread_key_t key)
{
    if (key < FIRST_KEY)
        return pthread_key_delete(key);
    const size_t index = key - FIRST_KEY;
    const struct module_env *module = module_env_current();
    pthread_mutex_lock(modules_mutex());
    const bool is_own =
        index < key_count && keys[index].client && (!module || keys[index].client == module->code);
    if (is_own)
        remove_key(index);
    pthread_mutex_unlock(modules_mutex());
    return is_own ? 0 : EINVAL;
}

void *thread_data_get(pthread_key_t key)
{
    if (key < FIRST_KEY)
        return pthread_getspecific(key);
    return own && key - FIRST_KEY < own->value_count ? own->values[key - FIRST_KEY] : NULL;
}

/* Gives this thread a value for every key. Needs the lock. */
static int make_room(size_t index)
{
    if (index >= key_count)
        return EINVAL;
    void **values = find_or_add_own() ? reallocarray(own->values, key_count, sizeof *values) : NULL;
    if (!values)
        return ENOMEM;
    memset(values + own->value_count, 0, (key_count - own->value_count) * sizeof *values);
    own->values = values;
    own->value_count = key_count;
    return 0;
}

int thread_data_set(pthread_key_t key, const void *value)
{
    if (key < FIRST_KEY)
        return pthread_setspecific(key, value);
    const size_t index = key - FIRST_KEY;
    if (!own || index >= own->value_count) {
        pthread_mutex_lock(modules_mutex());
        const int r = make_room(index);
        pthread_mutex_unlock(modules_mutex());
        if (r != 0)
            return r;
    }
    own->values[index] = (void *)value;
    return 0;
}

int thread_data_at_exit(void (*destroy)(void *object), void *object, void *in_module)
{
    pthread_mutex_lock(modules_mutex());
    struct destructor *destructor = find_or_add_own() ? malloc(sizeof *destructor) : NULL;
    if (destructor) {
        *destructor =
            (struct destructor){ own->destructors, destroy, object, (uintptr_t)in_module };
        own->destructors = destructor;
    }
    pthread_mutex_unlock(modules_mutex());
    return destructor ? 0 : -1;
}

/*
 * Moves a thread's destructors to the end of a list, and returns the list's new end. It takes only
 * those of `client`, or all if that is NULL. The destructors of keys' values come last, as in the C
 * library. Needs the lock.
 */
static struct destructor **take_destructors(struct thread_data *thread, const struct loader *client,
                                            struct destructor **end)
{
    for (struct destructor **place = &thread->destructors, *destructor; (destructor = *place);) {
        if (client && !loader_contains(client, destructor->in_module)) {
            place = &destructor->next;
            continue;
        }
        *place = destructor->next;
        destructor->next = NULL;
        *end = destructor;
        end = &destructor->next;
    }
    for (size_t i = 0; i < thread->value_count; i++) {
        if ((client && keys[i].client != client) || !keys[i].destroy || !thread->values[i] ||
            !(*end = malloc(sizeof **end)))
            continue;
        **end = (struct destructor){ NULL, keys[i].destroy, thread->values[i], 0 };
        end = &(*end)->next;
        thread->values[i] = NULL;
    }
    return end;
}

static void free_destructors(struct destructor *destructor, bool runs_them)
{
    for (struct destructor *next; destructor; destructor = next) {
        next = destructor->next;
        if (runs_them)
            destructor->destroy(destructor->object);
        free(destructor);
    }
}

/* A destructor may set a value again, so there are several rounds, as POSIX asks. */
void thread_data_destroy_own(void)
{
    for (int round = 0; own && round < PTHREAD_DESTRUCTOR_ITERATIONS; round++) {
        struct destructor *taken = NULL;
        pthread_mutex_lock(modules_mutex());
        take_destructors(own, NULL, &taken);
        pthread_mutex_unlock(modules_mutex());
        free_destructors(taken, true);
    }
}

void thread_data_forget_thread(void)
{
    if (!own)
        return;
    pthread_mutex_lock(modules_mutex());
    list_unlink(&own->link);
    pthread_mutex_unlock(modules_mutex());
    free_destructors(own->destructors, false);
    free(own->values);
    free(own);
    own = NULL;
}

static struct destructor *take_clients_destructors(const struct loader *client,
                                                   bool takes_dedicated)
{
    struct destructor *taken = NULL, **end = &taken;
    HOLD_LOCK(modules_mutex());
    list_for_each(struct thread_data, thread, &threads, link)
        if (takes_dedicated || !thread->is_dedicated)
            end = take_destructors(thread, client, end);
    return taken;
}

void thread_data_destroy_client(const struct loader *client)
{
    free_destructors(take_clients_destructors(client, false), true);
    thread_data_destroy_own();
}

void thread_data_destroy_removed(const struct loaded_object *removed)
{
    struct destructor *taken = NULL, **end = &taken;
    pthread_mutex_lock(modules_mutex());
    list_for_each(struct thread_data, thread, &threads, link) {
        for (struct destructor **place = &thread->destructors, *found; (found = *place);) {
            if (!loader_removed_contain(removed, found->in_module)) {
                place = &found->next;
                continue;
            }
            *place = found->next;
            *end = found;
            end = &found->next;
        }
    }
    *end = NULL;
    pthread_mutex_unlock(modules_mutex());
    free_destructors(taken, true);
    thread_data_destroy_own();
}

void thread_data_forget_client(const struct loader *client)
{
    free_destructors(take_clients_destructors(client, true), false);
    HOLD_LOCK(modules_mutex());
    for (size_t i = 0; i < key_count; i++)
        if (keys[i].client == client)
            remove_key(i);
}
