/* OpenMP's allocators. Every memory space is the process's ordinary memory. */
#pragma once

#include <stdbool.h>

/* Whether the program may hold an allocator or memory that no other runtime would understand. */
bool allocator_has_been_used(void);
