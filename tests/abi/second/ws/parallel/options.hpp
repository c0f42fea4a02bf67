/* SPDX-License-Identifier: MIT */
/* A part of <ws/parallel.hpp>: the options and the errors that all of its algorithms share. */
#ifndef WS_PARALLEL_OPTIONS_HPP
#define WS_PARALLEL_OPTIONS_HPP

#include <atomic>
#include <cstdint>
#include <exception>
#include <system_error>
#include <utility>
#include <ws/client.h>

namespace ws
{

/* `inherit` is the priority of the enclosing parallel work, or else that of $WSD_PRIORITY. */
enum class priority {
    inherit,
    batch,
    normal,
    urgent
};

/* Stops an algorithm early, from any thread. Chunks and tasks that have not started are skipped. */
class stop_flag
{
  public:
    void request() noexcept
    {
        is_requested_.store(true, std::memory_order_relaxed);
    }

    bool requested() const noexcept
    {
        return is_requested_.load(std::memory_order_relaxed);
    }

  private:
    std::atomic<bool> is_requested_{ false };
};

/* This only ever grows at the end. Each default leaves the choice to the library. */
struct options {
    int64_t grain = 0; /* The fewest indices or items in any chunk but the last. */
    ws::priority priority = ws::priority::inherit;
    uint64_t max_workers = 0;        /* The most threads that may work on it at once. */
    const stop_flag *stop = nullptr; /* It must outlast the work. */
    /* Whether a loop's chunks, and how they are combined, depend on its range and grain alone. */
    bool deterministic = false;
    uint64_t max_prefetch = 0; /* The most items that a thread of parallel_for_each reads ahead. */
    /* The size of parallel_for_2d's tiles. A single 0 means the whole height or width. */
    int64_t tile_rows = 0, tile_columns = 0;
};

/* A failure of the library's, such as a bad option or a bad environment variable. */
class error : public std::system_error
{
  public:
    error(int code, const char *message) : std::system_error(code, std::generic_category(), message)
    {
    }
};

namespace detail
{

inline ws_options c_options(const options &given)
{
    ws_options out;
    out.struct_size = sizeof out;
    out.min_grain = given.grain;
    out.priority = given.priority == priority::batch    ? WS_BATCH
                   : given.priority == priority::urgent ? WS_URGENT
                                                        : WS_NORMAL;
    out.max_workers = given.max_workers;
    out.flags = (given.priority == priority::normal ? WS_KEEP_PRIORITY : 0) |
                (given.deterministic ? WS_DETERMINISTIC : 0);
    return out;
}

inline void check(int status)
{
    if (status < 0)
        throw error(-status, ws_last_error());
}

/* Carries the first exception of some parallel work past the C library, to a thread that waits. */
class guard
{
  public:
    explicit guard(const stop_flag *stop = nullptr) noexcept : stop_(stop)
    {
    }

    /* Calls f() unless the work is over. Returns 0 if the library should go on. */
    template <typename F> int call(F &&f) noexcept
    {
        if (has_failed() || (stop_ && stop_->requested()))
            return 1;
        return call_always(f);
    }

    /* Calls f() even after a stop. */
    template <typename F> int call_always(F &&f) noexcept
    {
        try {
            f();
            return 0;
        } catch (...) {
            if (claim(state::empty)) {
                exception_ = std::current_exception();
                state_.store(state::full, std::memory_order_release);
            }
            return 1;
        }
    }

    bool has_failed() const noexcept
    {
        return state_.load(std::memory_order_relaxed) != state::empty;
    }

    /* Throws what went wrong, if anything did, given the status of the work once it is all over. */
    void finish(int status)
    {
        if (has_failed() && claim(state::full)) {
            const std::exception_ptr exception = std::exchange(exception_, nullptr);
            state_.store(state::empty, std::memory_order_release);
            std::rethrow_exception(exception);
        }
        check(status);
    }

  private:
    enum class state {
        empty,
        claimed, /* One thread is writing the exception, or taking it. */
        full
    };

    bool claim(state from) noexcept
    {
        return state_.compare_exchange_strong(from, state::claimed, std::memory_order_acquire);
    }

    const stop_flag *stop_;
    std::atomic<state> state_{ state::empty };
    std::exception_ptr exception_;
};

} // namespace detail
} // namespace ws

#endif
