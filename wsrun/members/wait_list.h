/*
 * Waiting for something that has no room for a list of its waiters, such as a lock of four bytes.
 * The waiters are listed under a key, in a table that the whole process shares.
 */
#pragma once

#include "wsrun/members/wait.h"

/* Returns a number of that many bits for the key. */
static inline size_t wait_list_hash(uintptr_t key, unsigned bits)
{
    return (size_t)((uint64_t)key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits));
}

/* Waits as member_wait() does. Whoever makes the condition hold calls wait_list_wake(). */
void wait_list_wait(struct member *self, uintptr_t key, wait_condition *is_over, void *argument);

/* Wakes the members that wait under the key, or only the oldest of them. */
void wait_list_wake(uintptr_t key, bool only_one);

/* Empties the table, in a child of fork(). */
void wait_list_reset(void);
