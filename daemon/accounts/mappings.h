/*
 * The daemon's share of vm.max_map_count, the kernel's limit on one process's mappings. At that
 * limit even malloc() fails, so the clients that hold many mappings are refused well before it, and
 * the others a little later. Any thread may charge and refund.
 */
#pragma once

#include <stdint.h>

#include "common/base/error.h"

/* Reads the kernel's limit. Until this has been called, nothing is refused. */
void mappings_read_limit(void);
uint64_t mappings_limit(void);

/*
 * Charges `count` new mappings, or fails with -EDQUOT. `held` is how many mappings of this kind the
 * client has already.
 */
int mappings_charge(uint64_t held, uint64_t count, struct error *error);
void mappings_refund(uint64_t count);
