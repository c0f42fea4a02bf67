/* A module for primes.py, which counts the primes among a loop's indices by trial division. */
#include <ws/module.h>

static int count_primes(ws_task *task, int64_t begin, int64_t end)
{
    if (begin < 0)
        return ws_fail(task, EDOM, "%lld is negative", (long long)begin);
    int64_t *count = ws_result(task);
    for (int64_t number = begin; number < end; number++) {
        int64_t divisor = 2;
        while (divisor <= number / divisor && number % divisor)
            divisor++;
        *count += number >= 2 && divisor > number / divisor;
    }
    return 0;
}

WS_MODULE({ .name = "count_primes",
            .loop = count_primes,
            .result_size = sizeof(int64_t),
            .combine = ws_sum_i64 });
