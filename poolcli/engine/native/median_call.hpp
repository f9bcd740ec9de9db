// The function for sliding medians, which is also all that the AVX-512 module has.
#pragma once

#include "call.hpp"
#include "histograms.hpp"

// median(..., (rounding, nodata)), for windows that slide and are never empty.
inline PyObject* sliding_medians(PyObject* args) {
    const Call call(args);
    PyObject* nodata;
    const char* rounding;
    int outcome = 0;
    call.rest("sO", &rounding, &nodata);
    call.input.among<uint8_t, int8_t, uint16_t, int16_t>([&](auto type) {
        using T = typename decltype(type)::type;
        call.output.as<T>();
        const auto cells = read_cells<Key<T>>(nodata, false, flip_for<T>(false));
        const Midpoint<Key<T>> midpoint(cells, std::is_signed_v<T>, rounding_named(rounding));
        outcome = run(call.grid, call.threads,
                      [&](const Grid& grid) { return slide_medians(grid, cells, midpoint) ? 0 : kNotDone; });
    });
    return PyLong_FromLong(outcome);
}
