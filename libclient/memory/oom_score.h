/* Keeps this process's OOM score in step with the size of its buffers. See common/base/oom.h. */
#pragma once

#include <stdint.h>

/*
 * Adds `bytes`, which may be negative, to the size of the buffers, and adjusts the score. Call it
 * with some client's lock held, so that fork() never comes in the middle of it.
 */
void oom_score_add_buffers(int64_t bytes);
