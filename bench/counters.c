/*
 * Stands in for ThreadSanitizer's library in a copy of the daemon, the client library or the OpenMP
 * runtime, and so sees that code's every access to memory. It keeps the books that caches would,
 * if each thread had a core of its own. At exit it appends a line to $COUNTS, with:
 *
 * - the writes to a cache line that another thread had, and those to the busiest such line;
 * - the reads of a line that another thread had written since;
 * - the steals that were tried, those that succeeded, and the times that a thread slept.
 *
 * It sees neither other processes nor the C library, but for taking a mutex. If $COUNTS_YIELD is
 * set, a thread that only reads what it has soon yields its CPU. Many threads that spin then take
 * turns so finely that they seem to run at once.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <threads.h>

#define LINES   (1 << 20)
#define THREADS 256

#define READS_PER_YIELD 256

#define ADD(count, amount) __atomic_fetch_add(&(count), amount, __ATOMIC_RELAXED)

static struct line {
    volatile uint64_t holders[THREADS / 64]; /* A race may lose a bit, which costs one count. */
    uint64_t shared_writes, shared_reads;
    volatile bool is_written;
} lines[LINES];
static uint64_t steal_attempts, steals;
static struct {
    _Alignas(64) unsigned count;
} own_reads[THREADS];
static bool yields;

__attribute__((constructor)) static void read_environment(void)
{
    yields = getenv("COUNTS_YIELD");
}

/* An OpenMP member has its own thread pointer, and some code may use no thread-local storage. */
static unsigned thread_number(void)
{
    static void *volatile pointers[THREADS];
    void *const own = __builtin_thread_pointer();
    unsigned number = (unsigned)((uintptr_t)own * UINT64_C(0x9e3779b97f4a7c15) >> 56);
    for (unsigned tries = 0; tries < THREADS && pointers[number] != own; tries++)
        if (pointers[number] || !__sync_bool_compare_and_swap(&pointers[number], NULL, own))
            number = (number + 1) % THREADS;
    return number;
}

static struct line *line_of(const volatile void *address)
{
    const uintptr_t number = (uintptr_t)address / 64;
    return &lines[(number ^ number / LINES * 40503) % LINES];
}

static void note_write(const volatile void *address)
{
    struct line *line = line_of(address);
    const unsigned self = thread_number();
    bool is_shared = false;
    for (unsigned word = 0; word < THREADS / 64; word++) {
        const uint64_t own = word == self / 64 ? UINT64_C(1) << self % 64 : 0;
        is_shared |= line->holders[word] & ~own;
        if (line->holders[word] != own)
            line->holders[word] = own;
    }
    line->is_written = true;
    if (is_shared)
        ADD(line->shared_writes, 1);
}

static void note_read(const volatile void *address)
{
    struct line *line = line_of(address);
    const unsigned self = thread_number();
    if (line->holders[self / 64] >> self % 64 & 1) {
        if (yields && ++own_reads[self].count % READS_PER_YIELD == 0)
            thrd_yield(); /* The OpenMP runtime has a sched_yield() of its own. */
        return;
    }
    line->holders[self / 64] |= UINT64_C(1) << self % 64;
    ADD(line->shared_reads, line->is_written);
}

__attribute__((destructor)) static void write_counts(void)
{
    const char *path = getenv("COUNTS");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (!file)
        return;
    uint64_t writes = 0, most = 0, reads = 0;
    for (const struct line *line = lines; line < lines + LINES; line++) {
        writes += line->shared_writes;
        most = line->shared_writes > most ? line->shared_writes : most;
        reads += line->shared_reads;
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    fprintf(file, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %ld\n", writes, most,
            reads, steal_attempts, steals, usage.ru_nvcsw);
    fclose(file);
}

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses, misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"

void *__real_deque_steal(void *deque, const void *word, uint32_t value);
int __real_pthread_mutex_lock(pthread_mutex_t *mutex);

void *__wrap_deque_steal(void *deque, const void *word, uint32_t value)
{
    void *item = __real_deque_steal(deque, word, value);
    ADD(steal_attempts, 1);
    ADD(steals, item != NULL);
    return item;
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    note_write(mutex);
    return __real_pthread_mutex_lock(mutex);
}

/* clang-format off */
#define ORDER __ATOMIC_SEQ_CST
#define PLAIN(size) \
    void __tsan_read##size(void *p) { note_read(p); } \
    void __tsan_write##size(void *p) { note_write(p); } \
    void __tsan_unaligned_read##size(void *p) { note_read(p); } \
    void __tsan_unaligned_write##size(void *p) { note_write(p); }
#define CHANGE(bits, T, name, builtin) \
    T __tsan_atomic##bits##_##name(T *p, T v, int o) { note_write(p); return builtin(p, v, ORDER); }
#define COMPARE(bits, T, name) \
    bool __tsan_atomic##bits##_##name(T *p, T *old, T v, int o, int f) \
    { note_write(p); return __atomic_compare_exchange_n(p, old, v, false, ORDER, ORDER); }
#define ATOMIC(bits, T) \
    T __tsan_atomic##bits##_load(T *p, int o) { note_read(p); return __atomic_load_n(p, ORDER); } \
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
void __tsan_read_range(char *p, size_t size) { for (size_t i = 0; i < size; i += 64) note_read(p + i); }
void __tsan_write_range(char *p, size_t size) { for (size_t i = 0; i < size; i += 64) note_write(p + i); }
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses, misc-unused-parameters) */
