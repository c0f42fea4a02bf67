/*
 * What a shared object's code may do to the process that it is in, judged by what it imports. wsd
 * takes each precaution only for the modules that need it, so the others pay nothing.
 */
#pragma once

#include <stdint.h>

enum trait {
    /* It may change the floating-point modes, so its forks must save and restore them. */
    TRAIT_SETS_FP_MODE = 1 << 0,
    /* It may change its locale, signal mask or affinity, which are reset after each callback. */
    TRAIT_CHANGES_THREAD = 1 << 1,
    /* It may start a program, which would inherit the client's state if the client ran it. */
    TRAIT_STARTS_PROGRAMS = 1 << 2,
    /* It may start threads or create pthread keys. Only the daemon can undo that at unloading. */
    TRAIT_USES_THREADS = 1 << 3,
    /* It may leave a pointer to itself in the C library, or it asks never to be unloaded. */
    TRAIT_LEAVES_POINTERS = 1 << 4,
    /* It may replace something that libstdc++ keeps for the whole process. */
    TRAIT_CHANGES_CXX_RUNTIME = 1 << 5,
    /* It uses C++ streams or locales, which follow std::locale::global() and not the thread. */
    TRAIT_USES_CXX_LOCALE = 1 << 6,
    /* It may load code whose traits are not known, so wsd takes precautions for that code too. */
    TRAIT_OPENS_PLUGINS = 1 << 7,
    /* It may make threads wait for one another, which matters in a library that clients share. */
    TRAIT_TAKES_LOCKS = 1 << 8,
};

/* Code with these traits may run outside its jobs, so it stays loaded for as long as its client. */
#define TRAITS_AGAINST_REMOVAL (TRAIT_USES_THREADS | TRAIT_LEAVES_POINTERS | TRAIT_OPENS_PLUGINS)

struct image;

/* Returns the image's traits, as a set of enum trait. */
uint32_t traits_of(const struct image *image);

/* Returns only the traits that the image's symbols show. It does not scan the image's code. */
uint32_t traits_of_symbols(const struct image *image);
