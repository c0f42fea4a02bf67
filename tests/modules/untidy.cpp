/* A module as libraries are often written: with threads, thread-local data, keys and globals. */
#include "tests/modules/untidy.h"

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <pthread.h>
#include <thread>
#include <unistd.h>
#include <vector>
#include <ws/module.h>

namespace
{

/* NOLINTBEGIN(misc-non-private-member-variables-in-classes): each is data and a destructor. */
struct workspace {
    std::vector<char> bytes = std::vector<char>(UNTIDY_WORKSPACE_SIZE, 1);
    ~workspace()
    {
        fputs("untidy: thread_local destroyed\n", stderr);
    }
};

struct joiner {
    std::atomic<bool> is_stopping = false;
    std::thread thread;
    ~joiner()
    {
        is_stopping = true;
        if (thread.joinable())
            thread.join();
    }
};
/* NOLINTEND(misc-non-private-member-variables-in-classes) */

thread_local workspace own_workspace;
joiner late_joiner;
std::atomic<int> uses;

void destroy_value(void *value)
{
    fputs("untidy: value destroyed\n", stderr);
    free(value);
}

pthread_key_t make_key()
{
    pthread_key_t key;
    if (pthread_key_create(&key, destroy_value) != 0)
        abort();
    return key;
}

/* Its result is how often this client has called it. */
int use_thread_data(ws_task *task)
{
    static const pthread_key_t key = make_key();
    if (!pthread_getspecific(key) && pthread_setspecific(key, malloc(16)) != 0)
        return 1;
    *static_cast<int *>(ws_result(task)) = uses += own_workspace.bytes.back();
    return 0;
}

/* Its result is how many keys it could make. */
int take_all_keys(ws_task *task)
{
    for (pthread_key_t key; pthread_key_create(&key, nullptr) == 0;)
        ++*static_cast<int *>(ws_result(task));
    return 0;
}

void *sleep_on(void *)
{
    for (;;)
        usleep(1000);
}

void *allocate_on(void *)
{
    void *volatile blocks[64] = {};
    for (unsigned i = 0;; i++) {
        free(blocks[i % 64]);
        blocks[i % 64] = malloc(2000 + i % 61 * 100);
    }
}

void *wait_on(void *)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    for (;;)
        pthread_cond_wait(&never, &lock);
}

void *mask_and_sleep(void *)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    return sleep_on(nullptr);
}

struct straggler {
    ~straggler()
    {
        sleep_on(nullptr);
    }
};

void *end_slowly(void *)
{
    thread_local straggler own;
    return &own;
}

void *hold_a_stream(void *)
{
    static char text[1];
    flockfile(fmemopen(text, sizeof text, "r"));
    return sleep_on(nullptr);
}

int start(void *(*run)(void *), size_t stack_size = 1 << 20)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    pthread_t thread;
    const int r = pthread_create(&thread, &attributes, run, nullptr);
    pthread_attr_destroy(&attributes);
    return r;
}

void write_on(int *counter)
{
    for (;; usleep(100))
        __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

void sleep_until_stopped()
{
    while (!late_joiner.is_stopping)
        usleep(100);
}

int leave_thread(ws_task *task)
{
    switch (*static_cast<const int *>(ws_args(task))) {
    case LEFTOVER_SLEEPING:
        return start(sleep_on);
    case LEFTOVER_ALLOCATING:
        return start(allocate_on);
    case LEFTOVER_WAITING:
        for (int i = 0; i < 3; i++)
            start(wait_on);
        return start(wait_on);
    case LEFTOVER_WRITING:
        std::thread(write_on, static_cast<int *>(ws_task_range(task, 0).data)).detach();
        return 0;
    case LEFTOVER_MASKED:
        return start(mask_and_sleep, 128 << 10);
    case LEFTOVER_JOINED_LATE:
        late_joiner.thread = std::thread(sleep_until_stopped);
        return 0;
    case LEFTOVER_ENDING:
        return start(end_slowly);
    case LEFTOVER_READING:
        return fflush(nullptr) ? 1 : start(hold_a_stream);
    case LEFTOVER_CRASHING:
        std::thread(raise, SIGSEGV).join();
        return 0;
    default:
        std::thread(exit, 3).join();
        return 0;
    }
}

} // namespace

WS_MODULE(
    { .name = "use_thread_data", .task = use_thread_data, .result_size = sizeof(int) },
    { .name = "take_all_keys", .task = take_all_keys, .result_size = sizeof(int) },
    { .name = "leave_thread", .task = leave_thread, .args_size = sizeof(int), .range_count = 1 });
