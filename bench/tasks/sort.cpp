/*
 * tasks_sort WORKLOAD POOL: sorts "numbers" or "strings" with "wsd", "tbb" or "gnu", which is
 * libstdc++'s parallel mode. All three are comparison sorts, and get the same comparison. It prints
 * a checksum of the sorted order, and the nanoseconds of the second run.
 */
#include <cinttypes>
#include <cstdio>
#include <err.h>
#include <parallel/algorithm>
#include <random>
#include <string>
#include <tbb/parallel_sort.h>
#include <vector>
#include <ws/parallel.hpp>

#include "bench/clock.h"

namespace
{

constexpr size_t item_count = 1000000;

/* The strings have 4 to 35 letters, so some are inside their objects and some on the heap. */
std::string random_string(std::mt19937_64 &random)
{
    std::string text(4 + random() % 32, ' ');
    for (char &letter : text)
        letter = static_cast<char>('a' + random() % 26);
    return text;
}

uint64_t random_number(std::mt19937_64 &random)
{
    return random();
}

template <typename Item> void measure(const std::string &pool, Item (*make)(std::mt19937_64 &))
{
    std::mt19937_64 random(1); // NOLINT: every run sorts the same items.
    std::vector<Item> unsorted(item_count);
    for (Item &item : unsorted)
        item = make(random);
    const auto compare = [](const Item &a, const Item &b) { return a < b; };
    uint64_t ns = 0, checksum = 0;
    for (int run = 0; run < 2; run++) {
        auto items = unsorted;
        const uint64_t start = now_ns();
        if (pool == "wsd")
            ws::parallel_sort(items.begin(), items.end(), compare);
        else if (pool == "tbb")
            tbb::parallel_sort(items.begin(), items.end(), compare);
        else
            __gnu_parallel::sort(items.begin(), items.end(), compare);
        ns = now_ns() - start;
        for (const Item &item : items)
            checksum = checksum * 31 + std::hash<Item>()(item);
    }
    std::printf("%" PRIu64 " %" PRIu64 "\n", checksum, ns);
}

} // namespace

/* NOLINTNEXTLINE(bugprone-exception-escape): an exception should end the run. */
int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: %s WORKLOAD POOL", argv[0]);
    if (std::string(argv[1]) == "strings")
        measure(argv[2], random_string);
    else
        measure(argv[2], random_number);
}
