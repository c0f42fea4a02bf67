/* SPDX-License-Identifier: MIT */
/* A part of <ws/parallel.hpp>: async, future and when_all. */
#ifndef WS_PARALLEL_FUTURE_HPP
#define WS_PARALLEL_FUTURE_HPP

#include <cerrno>
#include <future>
#include <mutex>
#include <optional>
#include <tuple>
#include <variant>
#include <vector>
#include <ws/parallel/copyable.hpp>
#include <ws/parallel/tasks.hpp>

namespace ws
{

template <typename T> class future;

namespace detail
{

/* One task in a graph of futures. It is a group of its own, so that a waiter can run it. */
class node
{
  public:
    using pointer = std::shared_ptr<node>;

    explicit node(const options &given) : group_(make_group(given)), stop_(given.stop)
    {
    }

    node(const node &) = delete;
    node &operator=(const node &) = delete;
    virtual ~node() = default;

    /* Starts `self` once all of `inputs` have ended. */
    static void start_after(const pointer &self, const std::vector<pointer> &inputs)
    {
        self->inputs_ = inputs;
        for (const pointer &input : inputs) {
            const std::lock_guard<std::mutex> hold(input->mutex_);
            if (!input->has_ended_) {
                input->outputs_.push_back(self);
                self->unmet_++;
            }
        }
        meet_one_each({ self });
    }

    /* Waits for each node that `self` comes after, and then for `self`, without recursion. */
    static void wait(const pointer &self)
    {
        std::vector<std::pair<pointer, bool>> stack{ { self, false } };
        while (!stack.empty()) {
            const pointer top = stack.back().first;
            if (std::exchange(stack.back().second, true)) {
                check(ws_group_wait(top->group_.get()));
                stack.pop_back();
                continue;
            }
            const std::lock_guard<std::mutex> hold(top->mutex_);
            for (const pointer &input : top->inputs_)
                stack.emplace_back(input, false);
        }
    }

    bool has_ended()
    {
        const std::lock_guard<std::mutex> hold(mutex_);
        return has_ended_;
    }

    /* Call this only once the node has ended. */
    void rethrow() const
    {
        if (exception_)
            std::rethrow_exception(exception_);
    }

  protected:
    /* Runs the node's function unless `is_skipped`, and destroys the function either way. */
    virtual void compute(bool is_skipped) = 0;

  private:
    /*
     * Counts one more input of each node as ended, and starts the nodes that have no other left. A
     * node whose task the library refuses ends here, and its outputs join the list.
     */
    static void meet_one_each(std::vector<pointer> nodes)
    {
        std::vector<pointer> refused;
        for (size_t i = 0; i < nodes.size(); i++) {
            const pointer self = std::move(nodes[i]);
            if (--self->unmet_)
                continue;
            self->running_ = self;
            const int status = ws_group_run(self->group_.get(), run, release, self.get());
            if (status < 0) {
                self->exception_ = std::make_exception_ptr(error(-status, ws_last_error()));
                for (pointer &output : self->compute_and_end())
                    nodes.push_back(std::move(output));
                refused.push_back(std::move(self->running_));
            }
        }
        /* Until now, a waiter has had to find this thread's task by way of these inputs. */
        for (const pointer &self : refused)
            self->take_inputs();
    }

    std::vector<pointer> take_inputs()
    {
        const std::lock_guard<std::mutex> hold(mutex_);
        return std::exchange(inputs_, {});
    }

    /* Returns the nodes that come after this one. */
    std::vector<pointer> compute_and_end()
    {
        try {
            if (stop_ && stop_->requested())
                exception_ = std::make_exception_ptr(error(ECANCELED, "the task was stopped"));
            compute(exception_ != nullptr);
        } catch (...) {
            exception_ = std::current_exception();
        }
        const std::lock_guard<std::mutex> hold(mutex_);
        has_ended_ = true;
        return std::exchange(outputs_, {});
    }

    static int run(void *context) noexcept
    {
        node &self = *static_cast<node *>(context);
        self.take_inputs();
        meet_one_each(self.compute_and_end());
        return 0;
    }

    static void release(void *context) noexcept
    {
        const pointer last = std::move(static_cast<node *>(context)->running_);
    }

    std::unique_ptr<ws_group, group_deleter> group_;
    const stop_flag *stop_;
    /* How many inputs have not ended, plus one until all are counted. */
    std::atomic<size_t> unmet_{ 1 };
    pointer running_; /* The node itself, while the library has its task. */
    std::exception_ptr exception_;

    std::mutex mutex_; /* Guards the rest. */
    bool has_ended_ = false;
    std::vector<pointer> inputs_, outputs_;
};

template <typename T> using value_of = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <typename T> class result : public node
{
  public:
    using node::node;

    /* Returns a copy of the value, or moves it out if it cannot be copied. */
    value_of<T> take()
    {
        rethrow();
        if constexpr (is_copyable<value_of<T>>::value) {
            return *value_;
        } else {
            if (is_taken_.exchange(true))
                throw std::future_error(std::future_errc::future_already_retrieved);
            return std::move(*value_);
        }
    }

  protected:
    void set(value_of<T> &&value)
    {
        value_.emplace(std::move(value));
    }

  private:
    std::optional<value_of<T>> value_;
    std::atomic<bool> is_taken_{ false };
};

template <typename T, typename F> class computation final : public result<T>
{
  public:
    computation(F f, const options &given) : result<T>(given), f_(std::move(f))
    {
    }

  private:
    void compute(bool is_skipped) override
    {
        F f = std::move(*f_);
        f_.reset();
        if (is_skipped)
            return;
        if constexpr (std::is_void_v<T>) {
            f();
            this->set({});
        } else {
            this->set(T(f()));
        }
    }

    std::optional<F> f_;
};

struct access {
    template <typename T> static const std::shared_ptr<result<T>> &result_of(const future<T> &from)
    {
        if (!from.result_)
            throw std::future_error(std::future_errc::no_state);
        return from.result_;
    }

    template <typename F>
    static auto start(F f, const std::vector<node::pointer> &inputs, const options &given)
    {
        using T = std::decay_t<std::invoke_result_t<F &>>;
        future<T> started;
        started.result_ = std::make_shared<computation<T, F>>(std::move(f), given);
        node::start_after(started.result_, inputs);
        return started;
    }
};

} // namespace detail

/*
 * The result of a task, which may still be running. Copies of a future share the result, and the
 * task goes on if all are destroyed. Each reader gets a copy of the value. A value that cannot be
 * copied goes to the first reader, and later ones get a std::future_error.
 */
template <typename T> class future
{
  public:
    bool valid() const noexcept
    {
        return result_ != nullptr;
    }

    bool is_ready() const
    {
        return detail::access::result_of(*this)->has_ended();
    }

    /* Waits for the task. If no worker has begun it, or one that it follows, this thread does. */
    void wait() const
    {
        detail::node::wait(detail::access::result_of(*this));
    }

    /* Waits, and then returns the task's value or throws its exception. */
    T get() const
    {
        wait();
        return static_cast<T>(result_->take());
    }

    /* Starts g(value) once this task has ended, or g() if it has none. An exception skips g. */
    template <typename G> auto then(G g, const options &given = {}) const
    {
        const auto input = detail::access::result_of(*this);
        auto next = [input, g = std::move(g)]() mutable {
            detail::value_of<T> value = input->take();
            if constexpr (std::is_void_v<T>)
                return static_cast<void>(value), g();
            else
                return g(std::move(value));
        };
        return detail::access::start(std::move(next), { input }, given);
    }

  private:
    friend detail::access;
    std::shared_ptr<detail::result<T>> result_;
};

/* Starts a copy of f as a task, and returns its future. */
template <typename F> auto async(F f, const options &given = {})
{
    return detail::access::start(std::move(f), {}, given);
}

/*
 * These return the future of all the values, once every task has ended: a tuple or a vector, or no
 * value if none has one. If any tasks threw, it has the exception of the first in the list.
 */
template <typename... T> auto when_all(const future<T> &...futures)
{
    const auto collect = [futures...] {
        std::tuple<detail::value_of<T>...> values{ detail::access::result_of(futures)->take()... };
        if constexpr (!(std::is_void_v<T> && ...))
            return values;
    };
    return detail::access::start(collect, { detail::access::result_of(futures)... }, {});
}

template <typename T> auto when_all(std::vector<future<T>> futures)
{
    std::vector<detail::node::pointer> inputs;
    inputs.reserve(futures.size());
    for (const future<T> &input : futures)
        inputs.push_back(detail::access::result_of(input));
    auto collect = [futures = std::move(futures)] {
        std::vector<detail::value_of<T>> values;
        values.reserve(futures.size());
        for (const future<T> &input : futures)
            values.push_back(detail::access::result_of(input)->take());
        if constexpr (!std::is_void_v<T>)
            return values;
    };
    return detail::access::start(std::move(collect), inputs, {});
}

} // namespace ws

#endif
