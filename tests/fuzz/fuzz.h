/* What the targets and libFuzzer offer each other, and how a finding is reported. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

/* On stdout, since stderr has the daemon's log and is discarded. */
#define CHECK(condition)                                                                           \
    ((condition) ? (void)0                                                                         \
                 : (dprintf(1, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), abort()))
