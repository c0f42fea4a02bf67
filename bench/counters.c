/*
 * Stands in for ThreadSanitizer's library in a copy of the daemon, and so sees its every write. At
 * exit it writes to $COUNTS how many were to a cache line that another thread wrote last, how many
 * of those were to the busiest line, and how many steals were tried. The C library's own writes are
 * not seen, but for taking a mutex.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define LINES (1 << 20)

static struct line {
    const void *last_writer;
    uint64_t shared_writes;
} lines[LINES];
static uint64_t steal_attempts;

static void note_write(const volatile void *address)
{
    static _Thread_local char self;
    const uintptr_t number = (uintptr_t)address / 64;
    struct line *line = &lines[(number ^ number / LINES * 40503) % LINES];
    const void *last = __atomic_load_n(&line->last_writer, __ATOMIC_RELAXED);
    if (last == &self)
        return;
    __atomic_store_n(&line->last_writer, &self, __ATOMIC_RELAXED);
    __atomic_fetch_add(&line->shared_writes, last != NULL, __ATOMIC_RELAXED);
}

__attribute__((destructor)) static void write_counts(void)
{
    const char *path = getenv("COUNTS");
    FILE *file = path && steal_attempts ? fopen(path, "w") : NULL; /* Not in a module's trial. */
    if (!file)
        return;
    uint64_t all = 0, most = 0;
    for (const struct line *line = lines; line < lines + LINES; line++) {
        all += line->shared_writes;
        most = line->shared_writes > most ? line->shared_writes : most;
    }
    fprintf(file, "%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", all, most, steal_attempts);
    fclose(file);
}

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses, misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"

void *__real_deque_steal(void *deque, const void *word, uint32_t value);
int __real_pthread_mutex_lock(pthread_mutex_t *mutex);

void *__wrap_deque_steal(void *deque, const void *word, uint32_t value)
{
    __atomic_fetch_add(&steal_attempts, 1, __ATOMIC_RELAXED);
    return __real_deque_steal(deque, word, value);
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    note_write(mutex);
    return __real_pthread_mutex_lock(mutex);
}

/* clang-format off */
#define ORDER __ATOMIC_SEQ_CST
#define PLAIN(size) \
    void __tsan_read##size(void *p) {} \
    void __tsan_write##size(void *p) { note_write(p); } \
    void __tsan_unaligned_read##size(void *p) {} \
    void __tsan_unaligned_write##size(void *p) { note_write(p); }
#define CHANGE(bits, T, name, builtin) \
    T __tsan_atomic##bits##_##name(T *p, T v, int o) { note_write(p); return builtin(p, v, ORDER); }
#define COMPARE(bits, T, name) \
    bool __tsan_atomic##bits##_##name(T *p, T *old, T v, int o, int f) \
    { note_write(p); return __atomic_compare_exchange_n(p, old, v, false, ORDER, ORDER); }
#define ATOMIC(bits, T) \
    T __tsan_atomic##bits##_load(T *p, int o) { return __atomic_load_n(p, ORDER); } \
    void __tsan_atomic##bits##_store(T *p, T v, int o) { note_write(p); __atomic_store_n(p, v, ORDER); } \
    T __tsan_atomic##bits##_compare_exchange_val(T *p, T old, T v, int o, int f) \
    { note_write(p); return __sync_val_compare_and_swap(p, old, v); } \
    CHANGE(bits, T, exchange, __atomic_exchange_n) CHANGE(bits, T, fetch_add, __atomic_fetch_add) \
    CHANGE(bits, T, fetch_sub, __atomic_fetch_sub) CHANGE(bits, T, fetch_and, __atomic_fetch_and) \
    CHANGE(bits, T, fetch_or, __atomic_fetch_or) \
    COMPARE(bits, T, compare_exchange_strong) COMPARE(bits, T, compare_exchange_weak)

PLAIN(1) PLAIN(2) PLAIN(4) PLAIN(8) PLAIN(16)
ATOMIC(8, uint8_t) ATOMIC(16, uint16_t) ATOMIC(32, uint32_t) ATOMIC(64, uint64_t)
void __tsan_init(void) {}
void __tsan_func_entry(void *p) {}
void __tsan_func_exit(void) {}
void __tsan_atomic_signal_fence(int o) {}
void __tsan_atomic_thread_fence(int o) { __atomic_thread_fence(ORDER); }
void __tsan_read_range(void *p, size_t size) {}
void __tsan_write_range(char *p, size_t size) { for (size_t i = 0; i < size; i += 64) note_write(p + i); }
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses, misc-unused-parameters) */
