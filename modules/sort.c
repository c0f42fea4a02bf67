/*
 * Sorts numbers of any type. Each number becomes a 64-bit key with the same order, the keys are
 * sorted in private memory, and the numbers are written back. So the range is read once and written
 * once.
 */
#include <errno.h>
#include <sys/mman.h>

#include "modules/numbers.h"
#include "modules/radix.h"

#define SIGN(bits) (UINT64_C(1) << ((bits)-1))
#define ALL(bits)  (UINT64_MAX >> (64 - (bits)))

struct sorting {
    void *numbers;
    uint64_t *keys;
    unsigned bits;
    bool is_signed;
    unsigned mantissa_bits; /* 0 for an integer. */
};

/*
 * Maps a number's bits to a key with the same order. The bits of negative floats order backwards,
 * so they are inverted. That puts negative NaNs first, and the subtraction wraps them round to the
 * end.
 */
static uint64_t key_of(const struct sorting *s, uint64_t number)
{
    if (!s->mantissa_bits)
        return s->is_signed ? number ^ SIGN(s->bits) : number;
    number ^= number & SIGN(s->bits) ? ALL(s->bits) : SIGN(s->bits);
    return (number - ALL(s->mantissa_bits)) & ALL(s->bits);
}

static uint64_t number_of(const struct sorting *s, uint64_t key)
{
    if (!s->mantissa_bits)
        return key_of(s, key);
    key = (key + ALL(s->mantissa_bits)) & ALL(s->bits);
    return key ^ (key & SIGN(s->bits) ? SIGN(s->bits) : ALL(s->bits));
}

static int load(ws_task *task, int64_t begin, int64_t end, void *arg)
{
    const struct sorting s = *(const struct sorting *)arg;
    (void)task;
    for (int64_t i = begin; i < end; i++)
        s.keys[i] =
            key_of(&s, s.bits == 32 ? ((uint32_t *)s.numbers)[i] : ((uint64_t *)s.numbers)[i]);
    return 0;
}

static void store(const uint64_t *keys, size_t count, size_t place, const void *arg)
{
    const struct sorting s = *(const struct sorting *)arg;
    for (size_t i = 0; i < count; i++) {
        if (s.bits == 32)
            ((uint32_t *)s.numbers)[place + i] = (uint32_t)number_of(&s, keys[i]);
        else
            ((uint64_t *)s.numbers)[place + i] = number_of(&s, keys[i]);
    }
}

static int sort(ws_task *task, unsigned bits, bool is_signed, unsigned mantissa_bits)
{
    const ws_range range = ws_task_range(task, 0);
    const size_t count = range.size / (bits / 8);
    if (range.size % (bits / 8))
        return EINVAL;
    if (count < 2)
        return 0;
    size_t size;
    if (__builtin_mul_overflow(count, 2 * sizeof(uint64_t), &size))
        return ENOMEM;
    uint64_t *keys = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (keys == MAP_FAILED)
        return ENOMEM;
    madvise(keys, size, MADV_HUGEPAGE);

    struct sorting sorting = { range.data, keys, bits, is_signed, mantissa_bits };
    int r = ws_for(task, 0, (int64_t)count, 4096, load, &sorting);
    if (r == 0)
        r = radix_sort(task, &(struct radix_part){ keys, keys + count, count, 0, store, &sorting });
    munmap(keys, size);
    return r;
}

#define DEFINE_SORT(name, ...)                                                                     \
    int sort_##name(ws_task *task)                                                                 \
    {                                                                                              \
        return sort(task, __VA_ARGS__);                                                            \
    }
DEFINE_SORT(i32, 32, true, 0)
DEFINE_SORT(u32, 32, false, 0)
DEFINE_SORT(f32, 32, true, 23)
DEFINE_SORT(i64, 64, true, 0)
DEFINE_SORT(u64, 64, false, 0)
DEFINE_SORT(f64, 64, true, 52)
