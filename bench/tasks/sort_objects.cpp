/*
 * tasks_sort WORKLOAD POOL: sorts "strings" or "structs" with "wsd" or "tbb". It prints a checksum
 * of the sorted order, and the mean nanoseconds of the runs after the first.
 */
#include <cinttypes>
#include <cstdio>
#include <err.h>
#include <random>
#include <string>
#include <tbb/parallel_sort.h>
#include <vector>
#include <ws/parallel.hpp>

#include "bench/clock.h"

namespace
{

constexpr size_t item_count = 1000000;
constexpr int timed_runs = 3;

struct record {
    uint32_t group;
    double score;
    uint64_t payload[2];
};

/* The strings have 4 to 35 letters, so some are inside their objects and some on the heap. */
std::string random_string(std::mt19937_64 &random)
{
    std::string text(4 + random() % 32, ' ');
    for (char &letter : text)
        letter = static_cast<char>('a' + random() % 26);
    return text;
}

record random_record(std::mt19937_64 &random)
{
    return { static_cast<uint32_t>(random() % 1000),
             static_cast<double>(random()),
             { random(), 0 } };
}

template <typename Make, typename Compare, typename Hash>
void measure(bool is_ours, Make make, Compare compare, Hash hash)
{
    std::mt19937_64 random(1); // NOLINT: every run sorts the same items.
    std::vector<decltype(make(random))> unsorted;
    unsorted.reserve(item_count);
    for (size_t i = 0; i < item_count; i++)
        unsorted.push_back(make(random));
    uint64_t ns = 0, checksum = 0;
    for (int run = 0; run <= timed_runs; run++) {
        auto items = unsorted;
        const uint64_t start = now_ns();
        if (is_ours)
            ws::parallel_sort(items.begin(), items.end(), compare);
        else
            tbb::parallel_sort(items.begin(), items.end(), compare);
        ns += run ? now_ns() - start : 0;
        for (const auto &item : items)
            checksum = checksum * 31 + hash(item);
    }
    std::printf("%" PRIu64 " %" PRIu64 "\n", checksum, ns / timed_runs);
}

} // namespace

/* NOLINTNEXTLINE(bugprone-exception-escape): an exception should end the run. */
int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: %s WORKLOAD POOL", argv[0]);
    const bool is_ours = std::string(argv[2]) == "wsd";
    const auto by_group_and_score = [](const record &a, const record &b) {
        return a.group != b.group ? a.group < b.group : a.score < b.score;
    };
    if (std::string(argv[1]) == "strings")
        measure(is_ours, random_string, std::less<>(), std::hash<std::string>());
    else
        measure(is_ours, random_record, by_group_and_score,
                [](const record &item) { return item.payload[0]; });
}
