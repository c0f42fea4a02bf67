/* SPDX-License-Identifier: MIT */
/* A part of <ws/parallel.hpp>: parallel_invoke and task_group. */
#ifndef WS_PARALLEL_TASKS_HPP
#define WS_PARALLEL_TASKS_HPP

#include <cerrno>
#include <memory>
#include <type_traits>
#include <ws/parallel/options.hpp>

namespace ws
{
namespace detail
{

template <typename F> int call_through(void *f) noexcept
{
    return (*static_cast<F *>(f))();
}

/* Forks the functions in a chain. They share one guard, so a stop or an exception reaches all. */
template <typename F, typename G, typename... Rest>
int fork_each(const ws_options *converted, guard &shared, F &f, G &g, Rest &...rest) noexcept
{
    auto first = [&] { return shared.call(f); };
    auto others = [&] {
        if constexpr (sizeof...(rest) == 0)
            return shared.call(g);
        else
            return fork_each(nullptr, shared, g, rest...);
    };
    return ws_invoke(converted, call_through<decltype(first)>, &first,
                     call_through<decltype(others)>, &others);
}

/* This is kept out of line, so that a recursion which mostly makes plain calls stays small. */
template <typename... F>
__attribute__((noinline)) void fork_and_join(const options *given, F &&...f)
{
    guard shared(given ? given->stop : nullptr);
    const ws_options converted = given ? c_options(*given) : ws_options();
    shared.finish(fork_each(given ? &converted : nullptr, shared, f...));
}

/*
 * How a function is passed to a fork. A small temporary is copied, so that its own address is never
 * taken. Then the plain calls, which are the usual case, need not build it in memory.
 */
template <typename F>
using forked =
    std::conditional_t<!std::is_reference_v<F> && std::is_trivially_copy_constructible_v<F> &&
                           sizeof(std::decay_t<F>) <= 16 * sizeof(void *),
                       F, F &>;

template <typename F>
using if_not_options = std::enable_if_t<!std::is_same_v<std::decay_t<F>, options>>;

struct group_deleter {
    void operator()(ws_group *group) const noexcept
    {
        ws_group_free(group);
    }
};

inline std::unique_ptr<ws_group, group_deleter> make_group(const options &given)
{
    const ws_options converted = c_options(given);
    ws_group *group = nullptr;
    check(ws_group_new(&converted, &group));
    return std::unique_ptr<ws_group, group_deleter>(group);
}

} // namespace detail

/*
 * Calls each function, in parallel if that would help. While this thread has enough on offer for
 * idle workers, it makes plain calls, so a recursion needs no cut-off.
 */
template <typename F, typename G, typename... Rest, typename = detail::if_not_options<F>>
/* NOLINTNEXTLINE(misc-no-recursion): the functions may call it in their turn. */
inline void parallel_invoke(F &&f, G &&g, Rest &&...rest)
{
    const ws_task *task = ws_current_task_;
    if (__builtin_expect(task && ws_has_stock_(task, 1), 1)) {
        f();
        g();
        (rest(), ...);
    } else {
        detail::fork_and_join(nullptr, static_cast<detail::forked<F>>(f),
                              static_cast<detail::forked<G>>(g),
                              static_cast<detail::forked<Rest>>(rest)...);
    }
}

template <typename F, typename G, typename... Rest>
void parallel_invoke(const options &given, F &&f, G &&g, Rest &&...rest)
{
    detail::fork_and_join(&given, f, g, rest...);
}

/*
 * Tasks that are waited for together. Any thread may add one, and so may the group's own tasks.
 * Each costs an allocation and a lock, so a fine-grained recursion is better written with
 * parallel_invoke.
 */
class task_group
{
  public:
    task_group() : task_group(options())
    {
    }

    explicit task_group(const options &given)
        : guard_(given.stop), group_(detail::make_group(given))
    {
    }

    task_group(const task_group &) = delete;
    task_group &operator=(const task_group &) = delete;

    /*
     * Waits for the tasks, and drops their exception. If another exception is leaving the group's
     * scope, those that have not started are skipped.
     */
    ~task_group()
    {
        if (std::uncaught_exceptions() > uncaught_)
            cancel();
        ws_group_wait(group_.get());
    }

    /* Starts a copy of f as a task. */
    template <typename F> void run(F &&f)
    {
        using task_type = task<std::decay_t<F>>;
        std::unique_ptr<task_type> added(new task_type{ std::forward<F>(f), guard_ });
        detail::check(ws_group_run(group_.get(), task_type::run, task_type::release, added.get()));
        static_cast<void>(added.release());
    }

    /* Waits for the tasks, and throws the first exception. The group may then be used again. */
    void wait()
    {
        const int status = ws_group_wait(group_.get());
        guard_.finish(status == -ECANCELED ? 0 : status);
    }

    /* Skips the tasks that have not started, until the next wait() has returned. */
    void cancel() noexcept
    {
        ws_group_cancel(group_.get());
    }

  private:
    template <typename F> struct task {
        F f;
        detail::guard &guard;

        static int run(void *context) noexcept
        {
            task &self = *static_cast<task *>(context);
            return self.guard.call(self.f);
        }

        static void release(void *context) noexcept
        {
            delete static_cast<task *>(context);
        }
    };

    detail::guard guard_;
    std::unique_ptr<ws_group, detail::group_deleter> group_;
    int uncaught_ = std::uncaught_exceptions();
};

} // namespace ws

#endif
