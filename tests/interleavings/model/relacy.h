/* Relacy, less the macros with which it takes over the C library. */
#pragma once

#include <relacy/relacy.hpp>

#undef free
#undef new
#undef delete

#include "tests/interleavings/model/model.h"

/* The address stands in for the line, until explore.py looks it up. */
#define CALLER rl::debug_info("", "@", (unsigned)(uintptr_t)__builtin_return_address(0) - 1)
