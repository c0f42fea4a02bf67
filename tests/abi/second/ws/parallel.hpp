/* SPDX-License-Identifier: MIT */
/*
 * Parallel algorithms for C++17, which run on the machine's shared pool of threads:
 *
 *     ws::parallel_for(0, x.size(), [&](int64_t i) { x[i] *= 2; });
 *
 *     c++ -O2 main.cpp $(pkg-config --cflags --libs wsclient)
 *
 * Every function runs in this process, on seats that the daemon lends it, or on threads of its own
 * if there is no daemon. The algorithms may be nested, and used from any thread. Each calls one
 * function object from many threads at once, in the floating-point modes of the calling thread.
 *
 * The first exception skips the work that has not started. It is thrown in the caller once the work
 * that had started is over, and later ones are dropped. The library's own failures are ws::error.
 *
 * Include this header, and not its parts. ws_parallel(3) is the reference.
 */
#ifndef WS_PARALLEL_HPP
#define WS_PARALLEL_HPP

#if __cplusplus < 201703L
#error "<ws/parallel.hpp> needs C++17; compile with -std=c++17 or later"
#elif !defined(__cpp_exceptions)
#error "<ws/parallel.hpp> needs exceptions; without them, use ws_loop() in <ws/client.h>"
#endif

#include <ws/parallel/future.hpp>
#include <ws/parallel/loops.hpp>
#include <ws/parallel/shapes.hpp>
#include <ws/parallel/sort.hpp>
#include <ws/parallel/tasks.hpp>

#endif
