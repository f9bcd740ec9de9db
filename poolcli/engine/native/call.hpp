// What the functions for windows share: their first arguments, their threads and their outcome.
#pragma once

#include "binding.hpp"

#include <cfenv>

#include "crew.hpp"

// The bits of a kernel's outcome. compiled.py has them too.
constexpr int kNotDone = 1, kOverflowed = 2, kLooksMissing = 4;

// Runs a kernel without the GIL, and adds to its outcome whether a float overflowed in it.
template <class Kernel> int run(const Grid& grid, int threads, Kernel kernel) {
    const WithoutGil released;
    return spread(grid, threads, [&](const Grid& part) {
        std::feclearexcept(FE_OVERFLOW);
        const int outcome = kernel(part);
        return std::fetestexcept(FE_OVERFLOW) ? outcome | kOverflowed : outcome;
    });
}

// The arguments that each function below starts with: (input, output, windows, threads). `rest` has its own.
struct Call {
    const Array input, output;
    const Grid grid;
    const int threads;

    explicit Call(PyObject* args)
        : input(PyTuple_GetItem(args, 0), kRead), output(PyTuple_GetItem(args, 1), kWrite),
          grid(read_grid(input, output, PyTuple_GetItem(args, 2))), threads(read_number<int>(PyTuple_GetItem(args, 3))),
          rest_(PyTuple_GetItem(args, 4)) {}

    template <class... T> void rest(const char* format, T*... values) const {
        require(rest_ && PyArg_ParseTuple(rest_, format, values...), "");
    }

  private:
    PyObject* const rest_;
};
