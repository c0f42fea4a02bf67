/*
 * The heap, and every access to it. Code built with -fsanitize=thread calls a __tsan function for
 * each access, with its memory order. Here those go to Relacy in place of ThreadSanitizer.
 */
#include <optional>

#include "tests/interleavings/model/relacy.h"

#define HEAP_SIZE  (1 << 18)
#define BLOCK_SIZE 64
#define MAX_CELLS  4096

typedef rl::generic_atomic<uint64_t, true> atomic_word;

/* What is known of the accesses that began at one address. */
struct cell {
    size_t offset;
    rl::var_data *plain;
    std::optional<atomic_word> atomic;
};

alignas(BLOCK_SIZE) static char heap[HEAP_SIZE];
static size_t heap_used;
static size_t size_at[HEAP_SIZE / BLOCK_SIZE];
static bool is_freed[HEAP_SIZE / BLOCK_SIZE];

static cell *const cells = (cell *)(::calloc)(MAX_CELLS, sizeof(cell));
static size_t cell_count;
static cell *cell_at[HEAP_SIZE];

static size_t offset_of(const void *address)
{
    return (uintptr_t)address - (uintptr_t)heap;
}

void *model_allocate(size_t size)
{
    const size_t offset = heap_used;
    heap_used += size_at[offset / BLOCK_SIZE] = (size / BLOCK_SIZE + 1) * BLOCK_SIZE;
    expect(heap_used < HEAP_SIZE);
    return heap + offset;
}

void model_release(void *block)
{
    const size_t first = offset_of(block) / BLOCK_SIZE;
    if (block)
        std::fill_n(is_freed + first, size_at[first] / BLOCK_SIZE, true);
}

void memory_reset(void)
{
    while (cell_count) {
        cell &cell = cells[--cell_count];
        if (cell.plain)
            rl::ctx().var_dtor(std::exchange(cell.plain, nullptr));
        cell.atomic.reset();
        cell_at[cell.offset] = NULL;
    }
    std::fill_n(is_freed, heap_used / BLOCK_SIZE, false);
    std::fill_n(heap, std::exchange(heap_used, 0), 0);
}

static cell &cell_of(const void *address, rl::debug_info_param at)
{
    const size_t offset = offset_of(address);
    expect(offset < heap_used && cell_count < MAX_CELLS);
    RL_ASSERT_IMPL(!is_freed[offset / BLOCK_SIZE], rl::test_result_access_to_freed_memory, "", at);
    if (!cell_at[offset]) {
        cell_at[offset] = &cells[cell_count++];
        cell_at[offset]->offset = offset;
    }
    return *cell_at[offset];
}

static void touch(const void *address, bool writes, rl::debug_info_param at)
{
    if (offset_of(address) >= heap_used)
        return;
    rl::var_data *&plain = cell_of(address, at).plain;
    if (!plain)
        plain = rl::ctx().var_ctor();
    rl::thread_info_base &thread = *rl::ctx().threadx_;
    RL_ASSERT_IMPL(writes ? plain->store(thread) : plain->load(thread), rl::test_result_data_race,
                   "", at);
}

static void touch_range(const void *start, size_t size, bool writes, rl::debug_info_param at)
{
    for (size_t i = 0; i < size; i += sizeof(int))
        touch((const char *)start + i, writes, at);
}

void *model_copy(void *to, const void *from, size_t size)
{
    touch_range(from, size, false, CALLER);
    touch_range(to, size, true, CALLER);
    return memcpy(to, from, size);
}

/*
 * One atomic operation. The heap keeps the newest value, and Relacy those that may still be read.
 */
template <typename T> class operation
{
  public:
    operation(T *address, int order, rl::debug_info_param at)
        : address(address), order(orders[order]), at(at)
    {
        model_step();
        std::optional<atomic_word> &atomic = cell_of(address, at).atomic;
        if (!atomic) {
            atomic.emplace();
            atomic->value_ = atomic->history_[atomic->last_index_] = *address;
        }
        word = &*atomic;
        rl::ctx().disable_preemption();
    }

    ~operation()
    {
        *address = (T)word->debug_value();
        rl::ctx().enable_preemption();
    }

    T load()
    {
        return (T)word->load(order, at);
    }

    void store(T value)
    {
        word->store(value, order, at);
    }

    template <typename F> T update(F change)
    {
        return (T)word->exchange((T)change(*address), order, at);
    }

    template <bool is_weak> bool compare_exchange(T *expected, T value, int failure_order)
    {
        uint64_t seen = *expected;
        const bool is_done = word->compare_exchange(rl::bool_t<is_weak>(), seen, value, order,
                                                    orders[failure_order], at);
        *expected = (T)seen;
        return is_done;
    }

  private:
    static constexpr rl::memory_order orders[] = { rl::mo_relaxed, rl::mo_consume, rl::mo_acquire,
                                                   rl::mo_release, rl::mo_acq_rel, rl::mo_seq_cst };
    T *const address;
    const rl::memory_order order;
    const rl::debug_info at;
    atomic_word *word;
};

#define PLAIN(name, writes)                                                                        \
    extern "C" void __tsan_##name(void *address)                                                   \
    {                                                                                              \
        touch(address, writes, CALLER);                                                            \
    }

#define RANGE(name, writes)                                                                        \
    extern "C" void __tsan_##name(void *start, size_t size)                                        \
    {                                                                                              \
        touch_range(start, size, writes, CALLER);                                                  \
    }

#define UPDATE(T, name, result)                                                                    \
    extern "C" T name(T *address, T value, int order)                                              \
    {                                                                                              \
        return operation(address, order, CALLER).update([=](T old) { return result; });            \
    }

#define COMPARE_EXCHANGE(T, name, is_weak)                                                         \
    extern "C" bool name(T *address, T *expected, T value, int order, int failure_order)           \
    {                                                                                              \
        return operation(address, order, CALLER)                                                   \
            .compare_exchange<is_weak>(expected, value, failure_order);                            \
    }

#define ATOMICS(T, prefix)                                                                         \
    extern "C" T prefix##_load(T *address, int order)                                              \
    {                                                                                              \
        return operation(address, order, CALLER).load();                                           \
    }                                                                                              \
    extern "C" void prefix##_store(T *address, T value, int order)                                 \
    {                                                                                              \
        operation(address, order, CALLER).store(value);                                            \
    }                                                                                              \
    UPDATE(T, prefix##_exchange, value)                                                            \
    UPDATE(T, prefix##_fetch_add, old + value)                                                     \
    UPDATE(T, prefix##_fetch_sub, old - value)                                                     \
    UPDATE(T, prefix##_fetch_and, (old & value))                                                   \
    UPDATE(T, prefix##_fetch_or, old | value)                                                      \
    COMPARE_EXCHANGE(T, prefix##_compare_exchange_strong, false)                                   \
    COMPARE_EXCHANGE(T, prefix##_compare_exchange_weak, true)

#define PLAINS(size) PLAIN(read##size, false) PLAIN(write##size, true)

PLAINS(1)
PLAINS(2)
PLAINS(4)
PLAINS(8)
PLAINS(16)
RANGE(read_range, false)
RANGE(write_range, true)
ATOMICS(uint8_t, __tsan_atomic8)
ATOMICS(uint32_t, __tsan_atomic32)
ATOMICS(uint64_t, __tsan_atomic64)

extern "C" void __tsan_init(void)
{
}

extern "C" void __tsan_atomic_signal_fence(int)
{
}
