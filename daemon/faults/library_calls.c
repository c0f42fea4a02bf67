#include "daemon/faults/library_calls.h"

#include <fcntl.h>

#include "common/loader/shared_library.h"

/* The stack is read through the kernel, because a suspended thread may go on at any moment. */
bool library_call_is_under_way(const struct guard *guard, const struct loader *code)
{
    if (!code->shares_locks)
        return false;
    const uintptr_t bottom = (uintptr_t)guard->stack, top = bottom + guard->stack_size;
    uintptr_t words[512], at = guard->stack_pointer / sizeof *words * sizeof *words;
    if (at < bottom || at >= top)
        at = bottom;
    CLEANUP(closep) const int fd = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    for (ssize_t size; (size = pread(fd, words, MIN(sizeof words, top - at), (off_t)at)) > 0;
         at += (size_t)size)
        for (size_t i = 0; i < (size_t)size / sizeof *words; i++)
            if (shared_library_has_locks_at(words[i]))
                return true;
    return shared_library_has_locks_at(guard->instruction);
}

bool library_call_may_hold_lock(const struct guard *guard, const struct loader *code)
{
    return !loader_contains(code, guard->instruction) && library_call_is_under_way(guard, code);
}
