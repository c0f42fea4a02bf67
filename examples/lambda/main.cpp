#include <cstdio>
#include <vector>
#include <ws/parallel.hpp>

int main()
{
    std::vector<double> x(1'000'000, 1);
    ws::parallel_for(0, x.size(), [&](int64_t i) { x[i] *= 2; });
    std::printf("%g\n", x.back());
}
