#include <err.h>
#include <stdlib.h>

#include "plates.h"
#include "stencil.h"

float *plates_new(int32_t size)
{
    float *plates = calloc(2 * (size_t)size * (size_t)size, sizeof(float));
    if (!plates)
        err(EXIT_FAILURE, "cannot allocate the plates");
    return plates;
}

void plates_free(float *plates)
{
    free(plates);
}

void plates_step(const float *from, float *to, int32_t size)
{
#pragma omp parallel for
    for (int64_t row = 1; row < size - 1; row++)
        stencil_rows(from, to, size, row, row + 1);
}
