/*
 * For the files that define the runtime's entry points. The compiler is their only caller, so they
 * have no header. libgomp.map gives each its version.
 */
#pragma once

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define ENTRY __attribute__((visibility("default")))

/* Defines another entry that is the same function. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name. */
#define ALIAS(name, target) ENTRY __typeof__(target) name __attribute__((alias(#target)))

/* Defines a routine with no argument for C, and for Fortran, where its name ends in "_". */
#define QUERY(type, name, value)                                                                   \
    ENTRY type name(void)                                                                          \
    {                                                                                              \
        return value;                                                                              \
    }                                                                                              \
    ALIAS(name##_, name)

#define NARROW(value) ((int)MAX(MIN(value, INT_MAX), INT_MIN))

/*
 * These two define the Fortran forms of a routine that takes one int. Fortran passes it by
 * reference, and has a second form for integers of 8 bytes.
 */
#define FORTRAN_SETTER(name)                                                                       \
    ENTRY void name##_(const int32_t *value)                                                       \
    {                                                                                              \
        name(*value);                                                                              \
    }                                                                                              \
    ENTRY void name##_8_(const int64_t *value)                                                     \
    {                                                                                              \
        name(NARROW(*value));                                                                      \
    }                                                                                              \
    _Static_assert(1, "a semicolon follows")

#define FORTRAN_FUNCTION(name)                                                                     \
    ENTRY int name##_(const int32_t *value)                                                        \
    {                                                                                              \
        return name(*value);                                                                       \
    }                                                                                              \
    ENTRY int name##_8_(const int64_t *value)                                                      \
    {                                                                                              \
        return name(NARROW(*value));                                                               \
    }                                                                                              \
    _Static_assert(1, "a semicolon follows")
