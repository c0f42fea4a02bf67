/*
 * The floating-point unit's modes: rounding, flushing to zero, and which exceptions trap. Every
 * callback starts in the modes that a C program starts in. <fenv.h> is not used, because it needs
 * libm and would cost more than a short chunk does.
 */
#pragma once

#include <fpu_control.h>

#ifdef __SSE__
#include <xmmintrin.h>
#define MXCSR_DEFAULT _MM_MASK_MASK
#endif

struct fp_mode {
    fpu_control_t control;
    unsigned vector_control;
};

static inline struct fp_mode fp_mode_get(void)
{
    struct fp_mode mode = { 0 };
    _FPU_GETCW(mode.control);
#ifdef __SSE__
    mode.vector_control = _mm_getcsr() & ~(unsigned)_MM_EXCEPT_MASK;
#endif
    return mode;
}

/* Sets the modes, and returns those that were in force. */
static inline struct fp_mode fp_mode_set(struct fp_mode mode)
{
    const struct fp_mode old = fp_mode_get();
    if (old.control != mode.control)
        _FPU_SETCW(mode.control);
#ifdef __SSE__
    if (old.vector_control != mode.vector_control)
        _mm_setcsr(mode.vector_control);
#endif
    return old;
}

static inline struct fp_mode fp_mode_reset(void)
{
#ifdef __SSE__
    return fp_mode_set((struct fp_mode){ _FPU_DEFAULT, MXCSR_DEFAULT });
#else
    return fp_mode_set((struct fp_mode){ _FPU_DEFAULT, 0 });
#endif
}

/* Sets the modes, in the form that CLEANUP() needs. */
static inline void fp_mode_restore(const struct fp_mode *mode)
{
    fp_mode_set(*mode);
}
