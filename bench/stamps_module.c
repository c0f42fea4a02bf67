#include "bench/stamps.h"

WS_MODULE({ .name = "stamp", .loop = stamp, .range_count = 1 });
