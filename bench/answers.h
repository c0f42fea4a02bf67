/* What each body starts from and must give, worked out without its code. */
#pragma once

#include "bench/body.h"

void answers_lay_out(const struct body_args *args, uint64_t *items);

/* Before each loop. */
void answers_prepare(const struct body_args *args, uint64_t *items);

/* What each loop must return. */
uint64_t answers_sum(const struct body_args *args);

/* After args->loops of them: the first item that is wrong, or -1. */
int64_t answers_find_wrong(const struct body_args *args, const uint64_t *items);
