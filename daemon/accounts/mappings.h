/*
 * The daemon's share of vm.max_map_count, the kernel's limit on one process's mappings. At that
 * limit even malloc() fails, so the clients that hold many mappings are refused well before it, and
 * the others a little later. Any thread may charge and refund.
 */
#pragma once

#include <stdint.h>

#include "common/base/error.h"

/* Reads the kernel's limit. Until it has been called, nothing is refused. */
void mappings_read_limit(void);
uint64_t mappings_limit(void);

/* `held` is how many mappings of this kind the client has already. Fails with -EDQUOT. */
int mappings_charge(uint64_t held, uint64_t count, struct error *error);
void mappings_refund(uint64_t count);
