/*
 * An ordinary OpenMP program that is made of named cases, and knows nothing of wsd. With no
 * argument it lists them, and otherwise it runs the one named. A failed check ends it.
 */
#pragma once

#include <omp.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A case that is not listed is one that a test runs by name, and judges from outside. */
#define CASE(name)          DEFINE_CASE(name, true)
#define UNLISTED_CASE(name) DEFINE_CASE(name, false)

#define DEFINE_CASE(name, is_listed)                                                               \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        case_register(#name, name, is_listed);                                                     \
    }                                                                                              \
    static void name(void)

#define NEED(condition) ((condition) ? (void)0 : case_fail(__FILE__, __LINE__, #condition))

void case_register(const char *name, void (*run)(void), bool is_listed);
_Noreturn void case_fail(const char *file, int line, const char *condition);

/* Stays busy for that long, with no call at which a member could be switched. */
void compute(double seconds);
