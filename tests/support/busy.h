/* A child process that keeps borrowing seats for loops, and checks each loop's answer. */
#pragma once

#include "tests/support/fixture.h"

/* This is in memory that the child shares with the test. */
struct busy {
    pid_t pid;

    /* What to do. */
    _Atomic bool is_resting; /* It starts no more loops, and sleeps until it is killed. */
    _Atomic bool is_stuck;   /* No helper's chunk returns while this is set. */
    _Atomic bool is_over;

    /* What happened. A helper is any thread but those that start the loops. */
    _Atomic uint64_t loops, helper_steps;
    _Atomic uint32_t running, most_running, helpers, most_helpers, stuck_helpers;
    _Atomic uint64_t cpus; /* A bit for each CPU that ran a step, modulo 64. */
};

struct busy_options {
    unsigned callers;      /* How many threads start loops. 0 is 1. */
    void (*prepare)(void); /* The child calls it first. */
};

/* The child finds its daemon at "socket" in the test's folder, if there is one. */
#define busy_start(...) busy_start_with(&(const struct busy_options){ __VA_ARGS__ })
struct busy *busy_start_with(const struct busy_options *options);

/* Waits until it has finished more loops, and a helper has taken part. */
void busy_check_helped(const struct busy *busy);

/* Has it exit, and checks that every answer was right. */
void busy_stop(struct busy *busy);

/* How many seats the daemon has lent to that process. */
uint64_t count_loans(const struct daemon *daemon, pid_t pid);
