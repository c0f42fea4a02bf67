/* SPDX-License-Identifier: MIT */
/* A part of <ws/parallel.hpp>: parallel_for, parallel_reduce and parallel_for_each. */
#ifndef WS_PARALLEL_LOOPS_HPP
#define WS_PARALLEL_LOOPS_HPP

#include <algorithm>
#include <functional>
#include <iterator>
#include <memory>
#include <mutex>
#include <type_traits>
#include <vector>
#include <ws/parallel/copyable.hpp>
#include <ws/parallel/options.hpp>

namespace ws
{
namespace detail
{

/* The library calls run() for each chunk, so the body is inlined into an ordinary counted loop. */
template <typename Body> struct loop {
    Body &body;
    detail::guard guard;

    static int run(int64_t begin, int64_t end, void *context) noexcept
    {
        loop &self = *static_cast<loop *>(context);
        return self.guard.call([&body = self.body, begin, end] {
            if constexpr (std::is_invocable_v<Body &, int64_t>) {
                for (int64_t i = begin; i < end; i++)
                    body(int64_t{ i });
            } else {
                body(begin, end);
            }
        });
    }
};

template <typename T, typename Make, typename Body, typename Combine> struct reduction {
    Make &make_identity;
    Body &body;
    Combine &combine;
    detail::guard guard;

    static int add(int64_t begin, int64_t end, void **partial, void *context) noexcept
    {
        reduction &self = *static_cast<reduction *>(context);
        return self.guard.call([&] {
            /* The guard catches a failure to allocate. */
            if (!*partial)
                *partial = new T(self.make_identity()); /* NOLINT(bugprone-unhandled-*) */
            T &sum = *static_cast<T *>(*partial);
            sum = T(self.body(begin, end, std::move(sum)));
        });
    }

    static void merge(void *left, void *right, void *context) noexcept
    {
        reduction &self = *static_cast<reduction *>(context);
        const std::unique_ptr<T> added(static_cast<T *>(right));
        T &sum = *static_cast<T *>(left);
        if (!self.guard.has_failed())
            self.guard.call_always(
                [&] { sum = T(self.combine(std::move(sum), std::move(*added))); });
    }
};

template <typename Make, typename Body, typename Combine>
auto reduce(int64_t begin, int64_t end, Make &make_identity, Body &body, Combine &combine,
            const options &given)
{
    /* The result has the body's type, so that an identity of 0 can start a sum of doubles. */
    using T = std::decay_t<decltype(body(begin, end, make_identity()))>;
    using frame_type = reduction<T, Make, Body, Combine>;
    frame_type frame{ make_identity, body, combine, guard(given.stop) };
    const ws_options converted = c_options(given);
    void *partial = nullptr;
    const int status =
        ws_reduce(&converted, begin, end, frame_type::add, frame_type::merge, &frame, &partial);
    const std::unique_ptr<T> result(static_cast<T *>(partial));
    frame.guard.finish(status);
    if (!result)
        return T(make_identity());
    return T(std::move(*result));
}

template <typename Identity, typename Body> constexpr bool is_factory()
{
    if constexpr (std::is_invocable_v<Identity &>)
        return !std::is_invocable_v<Body &, int64_t, int64_t, Identity>;
    else
        return false;
}

} // namespace detail

/* Calls body(i) for each index of [begin, end), or else body(first, last) for each chunk. */
template <typename Body>
void parallel_for(int64_t begin, int64_t end, Body &&body, const options &given = {})
{
    using frame_type = detail::loop<std::remove_reference_t<Body>>;
    frame_type frame{ body, detail::guard(given.stop) };
    const ws_options converted = detail::c_options(given);
    frame.guard.finish(ws_loop_with(&converted, begin, end, frame_type::run, &frame));
}

/*
 * Reduces [begin, end) to one value. body(first, last, sum) returns `sum` with a chunk added to it,
 * and combine(left, right) joins the sums of adjacent indices, so it need not be commutative.
 *
 * Each sum starts as a copy of `identity`, or as what `identity` returns if that is a function. A
 * value that cannot be copied can start only one sum, so its loop runs on one thread: pass a
 * function instead. After a stop, the result has just the chunks that ran.
 */
template <typename Identity, typename Body, typename Combine>
auto parallel_reduce(int64_t begin, int64_t end, Identity identity, Body &&body, Combine &&combine,
                     const options &given = {})
{
    if constexpr (detail::is_factory<Identity, Body>()) {
        return detail::reduce(begin, end, identity, body, combine, given);
    } else if constexpr (detail::is_copyable<Identity>::value) {
        const auto copy = [&identity]() -> Identity { return std::as_const(identity); };
        return detail::reduce(begin, end, copy, body, combine, given);
    } else {
        using T = std::decay_t<decltype(body(begin, end, std::move(identity)))>;
        if (end <= begin)
            return T(std::move(identity));
        return T(body(begin, end, std::move(identity)));
    }
}

namespace detail
{

/*
 * Hands out batches of the items of a sequence that can only be read in order. A batch holds
 * iterators if the sequence can be passed over twice, and otherwise the items themselves.
 */
template <typename Iterator> class feed
{
  public:
    using traits = std::iterator_traits<Iterator>;
    static constexpr bool keeps_items =
        !std::is_base_of_v<std::forward_iterator_tag, typename traits::iterator_category>;
    using batch =
        std::vector<std::conditional_t<keeps_items, typename traits::value_type, Iterator>>;

    feed(Iterator first, Iterator last) : next_(std::move(first)), last_(std::move(last))
    {
    }

    /* Replaces the batch with up to `count` items, and returns whether there were any. */
    bool read(batch &items, uint64_t count)
    {
        items.clear();
        const std::lock_guard<std::mutex> hold(mutex_);
        if (has_ended_)
            return false;
        has_ended_ = true; /* This stays so if the iterator throws. */
        for (; items.size() < count && next_ != last_; ++next_) {
            if constexpr (keeps_items) {
                items.push_back(*next_);
            } else {
                items.push_back(next_);
                if constexpr (std::is_lvalue_reference_v<typename traits::reference>)
                    __builtin_prefetch(std::addressof(*next_));
            }
        }
        has_ended_ = items.size() < count;
        return !items.empty();
    }

  private:
    std::mutex mutex_;
    Iterator next_, last_;
    bool has_ended_ = false;
};

/*
 * The length of the sequence is unknown, so this runs loops over more indices than it may have. A
 * chunk of n indices stands for the next n items, and so the library sizes the batches by their
 * time.
 */
template <typename Iterator, typename F> struct for_each_loop {
    static constexpr int64_t indices = int64_t{ 1 } << 30;
    static constexpr uint64_t default_prefetch = 1024;

    feed<Iterator> items;
    F &f;
    uint64_t most;
    detail::guard guard;

    static int run(int64_t begin, int64_t end, void *context) noexcept
    {
        for_each_loop &self = *static_cast<for_each_loop *>(context);
        typename feed<Iterator>::batch batch;
        bool has_items = true;
        for (auto left = static_cast<uint64_t>(end - begin); left; left -= batch.size()) {
            const int value = self.guard.call([&] {
                has_items = self.items.read(batch, std::min(left, self.most));
                for (auto &&item : batch) {
                    if constexpr (feed<Iterator>::keeps_items)
                        self.f(item);
                    else
                        self.f(*item);
                }
            });
            if (value || !has_items)
                return 1;
        }
        return 0;
    }
};

} // namespace detail

/*
 * Calls f on each item of [first, last). Iterators without random access are advanced by one thread
 * at a time, which reads a batch ahead and then runs it.
 */
template <typename Iterator, typename F>
void parallel_for_each(Iterator first, Iterator last, F &&f, const options &given = {})
{
    using traits = std::iterator_traits<Iterator>;
    if constexpr (std::is_base_of_v<std::random_access_iterator_tag,
                                    typename traits::iterator_category>) {
        const auto call = [&f, first](int64_t i) {
            f(*(first + static_cast<typename traits::difference_type>(i)));
        };
        parallel_for(0, last - first, call, given);
    } else {
        using frame_type = detail::for_each_loop<Iterator, std::remove_reference_t<F>>;
        frame_type frame{ { std::move(first), std::move(last) },
                          f,
                          given.max_prefetch ? given.max_prefetch : frame_type::default_prefetch,
                          detail::guard(given.stop) };
        ws_options converted = detail::c_options(given);
        /* That flag would make one chunk of all the items. */
        converted.flags &= ~uint64_t{ WS_DETERMINISTIC };
        int status = 0;
        while (status == 0)
            status = ws_loop_with(&converted, 0, frame_type::indices, frame_type::run, &frame);
        frame.guard.finish(status);
    }
}

} // namespace ws

#endif
