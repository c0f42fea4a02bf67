/* The loop body, in one shared object so that every pool runs the same machine code. */
#pragma once

#include <stdint.h>

/* Each call advances every item this many steps of x -> x * BODY_MULTIPLIER + BODY_INCREMENT. */
#define BODY_STEPS      8
#define BODY_MULTIPLIER UINT64_C(6364136223846793005)
#define BODY_INCREMENT  UINT64_C(1442695040888963407)

#ifdef __cplusplus
extern "C" {
#endif

__attribute__((visibility("default"))) void body(uint64_t *items, int64_t begin, int64_t end);

#ifdef __cplusplus
}
#endif
