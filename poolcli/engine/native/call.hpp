// What the functions for windows share: their first arguments, their threads and their outcome.
#pragma once

#include "binding.hpp"

#include <cfenv>

#include "crew.hpp"

// The bits of a kernel's outcome. compiled.py has them too.
constexpr int kNotDone = 1, kOverflowed = 2, kLooksMissing = 4, kHadEmpty = 8;

// The outcome of a kernel on this thread, and whether a float overflowed in it.
template <class Work> int noting_overflow(Work work) {
    if (std::fetestexcept(FE_OVERFLOW)) std::feclearexcept(FE_OVERFLOW);  // Clearing takes far longer than asking.
    const int outcome = work();
    return std::fetestexcept(FE_OVERFLOW) ? outcome | kOverflowed : outcome;
}

// Runs a kernel without the GIL.
inline int run(const Grid& grid, int threads, const Kernel& kernel) {
    const WithoutGil released;
    return spread(grid, threads, [&](const Grid& part) { return noting_overflow([&] { return kernel(part); }); });
}

// The arguments that each function for windows has.
struct Call {
    const Array input, output;
    const Grid grid;
    const int threads;

    explicit Call(const Arguments& arguments, int output_flags = kWrite)
        : input(arguments["input"], kRead), output(arguments["output"], output_flags),
          grid(read_grid(input, output, arguments["windows"])), threads(arguments.number<int>("threads")) {}
};
