/*
 * anagrams: reads words from standard input, and prints a line for each set of words that have the
 * same letters. It runs a loop, a sort and a reduction over ordinary strings.
 */
#include <algorithm>
#include <cctype>
#include <iostream>
#include <string>
#include <tuple>
#include <vector>
#include <ws/parallel.hpp>

namespace
{

struct word {
    std::string letters; /* In lower case, and in order. */
    std::string text;
};

bool comes_before(const word &a, const word &b)
{
    return std::tie(a.letters, a.text) < std::tie(b.letters, b.text);
}

/* Returns the line for the set that starts at `first`, or nothing if it has no anagrams. */
std::string line_at(const std::vector<word> &words, size_t first)
{
    if (first > 0 && words[first - 1].letters == words[first].letters)
        return "";
    std::string others;
    for (size_t i = first + 1; i < words.size() && words[i].letters == words[first].letters; i++)
        if (words[i].text != words[i - 1].text)
            others += ' ' + words[i].text;
    return others.empty() ? "" : words[first].text + others + '\n';
}

std::string find_anagrams(std::vector<word> &words)
{
    ws::parallel_for_each(words.begin(), words.end(), [](word &each) {
        for (const unsigned char letter : each.text)
            each.letters += static_cast<char>(std::tolower(letter));
        std::sort(each.letters.begin(), each.letters.end());
    });
    ws::parallel_sort(words.begin(), words.end(), comes_before);

    /* The parts are combined in index order, so the lines come out sorted. */
    const auto add_lines = [&](int64_t begin, int64_t end, std::string lines) {
        for (int64_t i = begin; i < end; i++)
            lines += line_at(words, i);
        return lines;
    };
    return ws::parallel_reduce(0, words.size(), std::string(), add_lines, std::plus<>());
}

} // namespace

int main(int argc, char **)
try {
    if (argc > 1) {
        std::cerr << "Usage: anagrams < WORDS\n";
        return 2;
    }
    std::ios::sync_with_stdio(false);
    std::cin.exceptions(std::ios::badbit);
    std::vector<word> words;
    for (std::string text; std::cin >> text;)
        words.push_back({ "", text });
    if (!(std::cout << find_anagrams(words) << std::flush))
        throw std::system_error(errno, std::generic_category(), "cannot write the output");
} catch (const std::exception &error) {
    std::cerr << "anagrams: " << error.what() << '\n';
    return 1;
}
