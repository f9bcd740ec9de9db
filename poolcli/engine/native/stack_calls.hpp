// The functions that see all of a window's cells at once.
#pragma once

#include "call.hpp"

#include "deviation.hpp"
#include "pairs.hpp"
#include "running.hpp"
#include "select.hpp"

// `output` and `second` get the value and its tap for the `op` "max" or "min", and for "rank" the two values around
// the share `numerator / denominator`. "mode" leaves `second` alone.
inline int select_cells(const Arguments& arguments) {
    const Call call(arguments, kWrite | kFlat);
    const std::string_view op = arguments.text("op");
    const Array &input = call.input, &first = call.output, second(arguments["second"], kWrite | kFlat);
    const i64 numerator = op == "rank" ? arguments.number<i64>("numerator") : 0;
    const i64 denominator = op == "rank" ? arguments.number<i64>("denominator") : 1;
    require(first.count() == second.count(), "the results differ in size");
    const Grid& grid = call.grid;
    input.dispatch([&](auto type) {
        using T = typename decltype(type)::type;
        using K = Key<T>;
        const auto cells = read_cells<K>(arguments, flip_for<T>(op == "min"));
        const K blank = arguments.number<K>("blank");
        const bool located = op == "max" || op == "min";
        require(first.holds<T>() && (located ? second.holds<int32_t>() : second.holds<T>()),
                "a result has the wrong dtype");
        const WithoutGil released;
        if (located) return locate(grid, cells, first.data<K>(), second.data<int32_t>());
        if constexpr (!kIsFloat<K>) {
            if (op == "mode" && halve_labels(grid, cells)) return;
        }
        Ranker<K>::run(grid, cells, blank, {numerator, denominator}, first.data<K>(),
                       op == "rank" ? second.data<K>() : nullptr);
    });
    return 0;
}

// Into a contiguous output of floats.
inline int standard_deviations(const Arguments& arguments) {
    const Call call(arguments, kWrite | kFlat);
    call.input.dispatch([&](auto type) {
        using T = typename decltype(type)::type;
        using Wide = std::conditional_t<std::is_same_v<Key<T>, int64_t>, int64_t, double>;
        const auto cells = read_cells<Key<T>>(arguments, flip_for<T>(false));
        call.output.among<float, double>([&](auto result) {
            using R = typename decltype(result)::type;
            const WithoutGil released;
            Deviation<Wide, R>::run(call.grid, cells, call.output.data<R>());
        });
    });
    return 0;
}

// The `op` "sum", "avg" or "std" of windows that run along one axis, into floats.
inline int running_windows(const Arguments& arguments) {
    const Call call(arguments);
    const std::string_view op = arguments.text("op");
    const Statistic statistic = op == "sum" ? Statistic::sum : op == "avg" ? Statistic::mean : Statistic::deviation;
    const auto cells = read_cells<double>(arguments);
    const double blank = arguments.number<double>("blank");
    int outcome = 0;
    call.input.among<uint8_t, int8_t, uint16_t, int16_t, int32_t, float, double>([&](auto type) {
        call.output.among<float, double>([&](auto result) {
            using Runner = abreast::Runner<typename decltype(type)::type, typename decltype(result)::type>;
            outcome = run(call.grid, call.threads, [&](const Grid& grid) {
                const auto series = Series::of(grid);
                if (!series) return kNotDone;
                return Runner::run(*series, cells, statistic, blank) ? kLooksMissing : 0;
            });
        });
    });
    return outcome;
}

inline Methods stack_methods() {
    return {method<select_cells>("select"), method<standard_deviations>("deviations"), method<running_windows>("run")};
}
