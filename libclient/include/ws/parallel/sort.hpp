/* SPDX-License-Identifier: MIT */
/* A part of <ws/parallel.hpp>: parallel_sort, a quicksort whose halves are sorted in parallel. */
#ifndef WS_PARALLEL_SORT_HPP
#define WS_PARALLEL_SORT_HPP

#include <algorithm>
#include <functional>
#include <iterator>
#include <ws/parallel/tasks.hpp>

namespace ws
{
namespace detail
{

/* Some items at one end of a range that is being partitioned, and which of them are misplaced. */
struct block {
    static constexpr int most = 64;
    int size = 0;
    int next = 0, count = 0; /* The offsets from `next` to `count` have yet to be swapped. */
    unsigned char offsets[most];
};

/* No branch here depends on a comparison, which the processor could not predict. */
template <typename IsWrong> inline void fill_block(block &self, int size, IsWrong is_wrong)
{
    int found = 0;
    for (int i = 0; i < size; i++) {
        self.offsets[found] = static_cast<unsigned char>(i);
        found += is_wrong(i);
    }
    self.size = size;
    self.next = 0;
    self.count = found;
}

/* Empties the block if none of its items is misplaced now. Returns how many it dropped. */
inline int drop_if_done(block &self)
{
    return self.next == self.count ? std::exchange(self.size, 0) : 0;
}

/* Does what std::partition does, a block at each end at a time. */
template <typename Iterator, typename Predicate>
Iterator partition_in_blocks(Iterator first, Iterator last, Predicate goes_left)
{
    block left, right;
    for (int64_t unseen; (unseen = last - first - left.size - right.size) > 0;) {
        if (!left.size) {
            const int64_t share = right.size ? unseen : (unseen + 1) / 2;
            fill_block(left, static_cast<int>(std::min<int64_t>(share, block::most)),
                       [&](int i) -> bool { return !goes_left(first[i]); });
            unseen -= left.size;
        }
        if (!right.size)
            fill_block(right, static_cast<int>(std::min<int64_t>(unseen, block::most)),
                       [&](int i) -> bool { return goes_left(last[-1 - i]); });
        while (left.next < left.count && right.next < right.count)
            std::iter_swap(first + left.offsets[left.next++],
                           last - 1 - right.offsets[right.next++]);
        first += drop_if_done(left);
        last -= drop_if_done(right);
    }
    /* At most one block is left. Its wrong items go to its far end. */
    const auto swap_apart = [](Iterator a, Iterator b) {
        if (a != b)
            std::iter_swap(a, b);
    };
    if (left.size) {
        while (left.count > left.next)
            swap_apart(first + left.offsets[--left.count], --last);
        return last;
    }
    while (right.count > right.next)
        swap_apart(last - 1 - right.offsets[--right.count], first++);
    return first;
}

template <typename Iterator, typename Compare> class sorter
{
  public:
    sorter(Iterator begin, Compare &compare, const options &given)
        : begin_(begin), compare_(compare), grain_(given.grain > 0 ? given.grain : default_grain),
          stop_(given.stop)
    {
    }

    /* NOLINTBEGIN(misc-no-recursion): after `levels` levels of bad pivots, std::sort takes over. */
    void sort(Iterator first, Iterator last, int levels) const
    {
        if (last - first <= small || levels == 0) {
            std::sort(first, last, std::ref(compare_));
            return;
        }
        const bool is_large = last - first > grain_;
        if (is_large && stop_ && stop_->requested())
            return;
        choose_pivot(first, last);
        /* No item is less than the one before them. If the pivot equals that, many items may. */
        if (first != begin_ && !compare_(first[-1], *first)) {
            const auto is_equal = [this, first](auto &&item) { return !compare_(*first, item); };
            sort(partition_in_blocks(first + 1, last, is_equal), last, levels - 1);
            return;
        }
        const auto is_less = [this, first](auto &&item) -> bool { return compare_(item, *first); };
        const Iterator middle = partition_in_blocks(first + 1, last, is_less) - 1;
        if (middle != first)
            std::iter_swap(first, middle);
        const auto sort_lower = [=, &self = *this] { self.sort(first, middle, levels - 1); };
        const auto sort_upper = [=, &self = *this] { self.sort(middle + 1, last, levels - 1); };
        if (is_large) {
            parallel_invoke(sort_lower, sort_upper);
        } else {
            sort_lower();
            sort_upper();
        }
    }
    /* NOLINTEND(misc-no-recursion) */

    bool is_worth_sharing(Iterator last) const
    {
        return last - begin_ > grain_;
    }

  private:
    static constexpr int small = 16, default_grain = 500;

    Iterator median(Iterator a, Iterator b, Iterator c) const
    {
        if (compare_(*b, *a))
            std::swap(a, b);
        return !compare_(*c, *b) ? b : compare_(*c, *a) ? a : c;
    }

    /* Moves the median of three items to the front; or, of many, the median of three medians. */
    void choose_pivot(Iterator first, Iterator last) const
    {
        const auto step = (last - first - 2) / 8;
        const auto at = [&](int i) { return first + 1 + i * step; };
        std::iter_swap(first, step < 16
                                  ? median(at(1), at(4), at(7))
                                  : median(median(at(0), at(1), at(2)), median(at(3), at(4), at(5)),
                                           median(at(6), at(7), at(8))));
    }

    Iterator begin_;
    Compare &compare_;
    int64_t grain_;
    const stop_flag *stop_;
};

} // namespace detail

/*
 * Sorts as std::sort does: in place, and not stably. After a stop the items are in no given order.
 * After an exception, as with std::sort, one of them may also have been moved from.
 */
template <typename Iterator, typename Compare = std::less<>>
void parallel_sort(Iterator first, Iterator last, Compare compare = {}, const options &given = {})
{
    if (std::is_sorted(first, last, std::ref(compare)))
        return;
    int levels = 0;
    for (auto count = last - first; count > 0; count /= 2)
        levels += 3;
    const detail::sorter<Iterator, Compare> sorter(first, compare, given);
    const auto sort_all = [&] { sorter.sort(first, last, levels); };
    if (sorter.is_worth_sharing(last))
        parallel_invoke(given, sort_all, [] {});
    else
        sort_all();
}

template <typename Iterator> void parallel_sort(Iterator first, Iterator last, const options &given)
{
    parallel_sort(first, last, std::less<>(), given);
}

} // namespace ws

#endif
