/* What heat needs of a pool, which is wsd or OpenMP. A failure ends the program. */
#pragma once

#include <stdint.h>

/* Room for two plates of size × size cells, one after the other. */
float *plates_new(int32_t size);
void plates_free(float *plates);

void plates_step(const float *from, float *to, int32_t size);
