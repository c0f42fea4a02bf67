/* What the tests agree on with the module of bad neighbours. Its one range is a struct probe. */
#pragma once

#include "tests/modules/model.h"

/* As probe.value, for the callbacks named "misbehave_in_...". */
enum misdeed {
    MISDEED_NONE,
    MISDEED_SEGFAULT,
    MISDEED_DIVIDE,
    MISDEED_OVERFLOW,
    MISDEED_ABORT,
    MISDEED_EXIT,
    MISDEED_THREAD_EXIT,
    MISDEED_SPIN,  /* For ever, adding to probe.total. */
    MISDEED_SLEEP, /* For ever. */
    MISDEED_WEDGE, /* Crashes with the lock of stdout. */
};
