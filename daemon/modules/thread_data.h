/*
 * Modules' pthread keys, and the destructors of their thread_local objects. The C library has only
 * 1,024 keys for the whole process, and runs both kinds of destructor only when a thread ends,
 * which a worker never does. So modules are linked to the functions here, which give each client
 * keys of its own, and can run a client's destructors for every thread when the client has gone.
 */
#pragma once

#include <pthread.h>

#include "common/loader/loader.h"

/*
 * In a module, these five replace the C library's functions for keys and thread_local destructors.
 * A key belongs to the current module's client.
 */
int thread_data_create_key(pthread_key_t *out, void (*destroy)(void *value));
int thread_data_delete_key(pthread_key_t key);
void *thread_data_get(pthread_key_t key);
int thread_data_set(pthread_key_t key, const void *value);
int thread_data_at_exit(void (*destroy)(void *object), void *object, void *in_module);

/*
 * Marks this thread as dedicated to one client. Such a thread may still be running when the
 * client's destructors run, so thread_data_destroy_client() leaves its data alone.
 */
void thread_data_dedicate(void);

/* Runs all of this thread's destructors, as its end would. */
void thread_data_destroy_own(void);

/* Drops this thread's data without running any destructor. */
void thread_data_forget_thread(void);

/*
 * Runs the client's destructors for this thread's data, and for that of every thread that is not
 * dedicated. All of them run on this thread.
 */
void thread_data_destroy_client(const struct loader *client);

/* Runs every thread's thread_local destructors that are from the objects of loader_remove(). */
void thread_data_destroy_removed(const struct loaded_object *removed);

/* Drops the client's remaining data and its keys, without running any destructor. */
void thread_data_forget_client(const struct loader *client);
