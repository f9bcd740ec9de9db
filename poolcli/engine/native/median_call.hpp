// The function for sliding medians, which is also all that the AVX-512 module has.
#pragma once

#include "call.hpp"
#include "histograms.hpp"

// For windows that slide and are never empty.
inline int sliding_medians(const Arguments& arguments) {
    const Call call(arguments);
    const Rounding rounding = rounding_named(arguments.text("rounding"));
    int outcome = 0;
    call.input.among<uint8_t, int8_t, uint16_t, int16_t>([&](auto type) {
        using T = typename decltype(type)::type;
        call.output.as<T>();
        const auto cells = read_cells<Key<T>>(arguments, flip_for<T>(false));
        const Midpoint<Key<T>> midpoint(cells, std::is_signed_v<T>, rounding);
        outcome = run(call.grid, call.threads,
                      [&](const Grid& grid) { return slide_medians(grid, cells, midpoint) ? 0 : kNotDone; });
    });
    return outcome;
}
