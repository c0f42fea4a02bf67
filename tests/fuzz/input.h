/*
 * An input is a series of steps. A mark ends each, so that one can grow and leave the rest alone.
 */
#pragma once

#include <string.h>

#include "common/base/util.h"

#define STEP_MARK "\xfe\xed"

struct input {
    const uint8_t *data;
    size_t size;
};

static inline struct input input_take(struct input *input, size_t size)
{
    const struct input taken = { input->data, MIN(size, input->size) };
    input->data += taken.size;
    input->size -= taken.size;
    return taken;
}

static inline struct input input_step(struct input *input)
{
    const uint8_t *mark = memmem(input->data, input->size, STEP_MARK, strlen(STEP_MARK));
    const struct input step = input_take(input, mark ? (size_t)(mark - input->data) : SIZE_MAX);
    input_take(input, strlen(STEP_MARK));
    return step;
}

/* Past the end, these two give 0. */

static inline uint8_t input_byte(struct input *input)
{
    return input->size ? *input_take(input, 1).data : 0;
}

/* A byte stands for itself; but from 240 for a number near some limit, and 255 for the next 8. */
static inline uint64_t input_number(struct input *input)
{
    static const uint64_t edges[15] = {
        256,        512,        513,        4096,      8184,       8192,           1U << 30,
        INT32_MAX,  UINT32_MAX, 1ULL << 32, INT64_MAX, 1ULL << 63, UINT64_MAX - 7, UINT64_MAX - 1,
        UINT64_MAX,
    };
    uint64_t number = input_byte(input);
    if (number < UINT8_MAX)
        return number < 240 ? number : edges[number - 240];
    const struct input bytes = input_take(input, sizeof number);
    memcpy(&number, bytes.data, bytes.size);
    return number;
}
