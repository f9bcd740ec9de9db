// The function for medians and sliding ranks.
#pragma once

#include "call.hpp"
#include "running_ranks.hpp"

template <class K> bool pick_ranks(const Grid& grid, const Picks<K>& picks, bool may_sort) {
    if (RunningRanks<K>::run(grid, picks)) return true;
    if (may_sort &&
        (square_medians<3>(grid, picks.cells, picks.midpoint) || square_medians<5>(grid, picks.cells, picks.midpoint)))
        return true;
    if constexpr (sizeof(K) <= 2) {
        if ((may_sort && square_medians<7>(grid, picks.cells, picks.midpoint)) || slide_histograms(grid, picks))
            return true;
    }
    if (may_sort) median_by_sorting(grid, picks.cells, picks.midpoint);
    return may_sort;
}

// For windows that are never empty. The `op` is "median", "mode", or "rank" for the two cells around a share, of
// which the higher goes to `second`. Only a median that `may_sort` its windows is always done.
inline int sliding_ranks(const Arguments& arguments) {
    const Call call(arguments);
    const Array second(arguments["second"], kWrite);
    const std::string_view op = arguments.text("op");
    const Rounding rounding = rounding_named(arguments.text("rounding"));
    const Share share{arguments.number<i64>("numerator"), arguments.number<i64>("denominator")};
    const bool may_sort = arguments.flag("may_sort");
    const uintptr_t to_highs = uintptr_t(second.data()) - uintptr_t(call.output.data());
    int outcome = 0;
    call.input.among<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, float, double>([&](auto type) {
        using T = typename decltype(type)::type;
        call.output.as<T>(), second.as<T>();
        const auto cells = read_cells<Key<T>>(arguments, flip_for<T>(false));
        const Picks<Key<T>> picks{cells, {cells, rounding}, share, to_highs, op == "mode"};
        outcome = run(call.grid, call.threads,
                      [&](const Grid& grid) { return pick_ranks(grid, picks, may_sort) ? 0 : kNotDone; });
    });
    return outcome;
}

inline Methods median_methods() { return {method<sliding_ranks>("ranks")}; }
