// The functions for regions other than windows: boxes, split cells and labels.
#pragma once

#include "binding.hpp"

#include "roi.hpp"
#include "weigh.hpp"
#include "zones.hpp"

// `axis` is an AxisTaps of engine/sampling.py.
struct AxisTaps {
    const Array starts, cells, weights;

    explicit AxisTaps(PyObject* axis)
        : starts(PyTuple_GetItem(axis, 0), kFlat), cells(PyTuple_GetItem(axis, 1), kFlat),
          weights(PyTuple_GetItem(axis, 2), kFlat) {}

    TapTable table(i64 bins, i64 origin) const {
        return {starts.as<i64>(), cells.as<i64>(), weights.as<double>(), bins, origin};
    }
};

// The input is CHW and the output NCHW.
inline int pool_regions(const Arguments& arguments) {
    const std::string_view rule = arguments.text("rule");
    const Array input(arguments["input"], kRead), output(arguments["output"], kWrite);
    const Array boxes(arguments["boxes"], kFlat), divisors(arguments["divisors"], kFlat);
    const AxisTaps rows(arguments["rows"]), columns(arguments["columns"]);
    require(input.ndim() == 3 && output.ndim() == 4 && input.size(0) == output.size(1), "the shapes differ");
    const RoiJob job{input.data(),
                     input.size(0),
                     input.size(1),
                     input.size(2),
                     {input.step(0), input.step(1), input.step(2)},
                     output.data(),
                     {output.step(0), output.step(1), output.step(2), output.step(3)},
                     boxes.as<i64>(),
                     boxes.count(),
                     divisors.as<double>(),
                     rows.table(output.size(2), arguments.number<i64>("top")),
                     columns.table(output.size(3), arguments.number<i64>("left"))};
    const auto run = [&](auto kernel) {
        using Kernel = typename decltype(kernel)::type;
        output.as<typename Kernel::A>();
        const WithoutGil released;
        Kernel::run(job);
    };
    if (rule == "pool") {
        input.dispatch([&](auto type) { run(Type<RoiKernel<Rule::pool, typename decltype(type)::type>>{}); });
    } else {
        input.among<uint8_t, uint16_t, float, double>([&](auto type) {
            using T = typename decltype(type)::type;
            if (rule == "mean") run(Type<RoiKernel<Rule::mean, T>>{});
            else if (rule == "sample") run(Type<RoiKernel<Rule::sample, T>>{});
            else run(Type<RoiKernel<Rule::term, T>>{});
        });
    }
    return 0;
}

inline int weigh_axis(const Arguments& arguments) {
    const Array input(arguments["input"], kFlat), output(arguments["output"], kWrite | kFlat);
    const Array firsts(arguments["firsts"], kFlat), starts(arguments["starts"], kFlat);
    const Array weights(arguments["weights"], kFlat);
    require(input.ndim() == 3 && output.ndim() == 3 && firsts.count() == output.size(1), "the shapes differ");
    input.among<uint8_t, uint16_t, int16_t, float, double>([&](auto type) {
        output.among<float, double>([&](auto result) {
            using T = typename decltype(type)::type;
            using A = typename decltype(result)::type;
            const Weighing<T, A> weighing{input.data<T>(),  output.data<A>(), input.size(0),
                                          input.size(1),    output.size(1),   input.size(2),
                                          firsts.as<i64>(), starts.as<i64>(), weights.as<A>()};
            const WithoutGil released;
            weighing.run();
        });
    });
    return 0;
}

// The labels are unsigned. `missing` and `squares` are empty if there is no use for them.
inline int measure_zones(const Arguments& arguments) {
    const Array labels(arguments["labels"], kFlat), values(arguments["values"], kFlat);
    const Array missing(arguments["missing"], kFlat);
    constexpr int kColumn = kWrite | kFlat;
    const Array names(arguments["names"], kColumn), counts(arguments["counts"], kColumn);
    const Array sums(arguments["sums"], kColumn), lows(arguments["lows"], kColumn), highs(arguments["highs"], kColumn);
    const Array above(arguments["above"], kColumn), squares(arguments["squares"], kColumn);
    require(labels.count() == values.count() && labels.count() == names.count(), "the sizes differ");
    int rows = 0;
    labels.among<uint8_t, uint16_t, uint32_t, uint64_t>([&](auto label) {
        values.among<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, float, double>([&](auto type) {
            using L = typename decltype(label)::type;
            using T = typename decltype(type)::type;
            const Zones<L, T> zones{labels.data<L>(),
                                    values.data<T>(),
                                    missing.count() ? missing.as<uint8_t>() : nullptr,
                                    labels.count(),
                                    names.as<L>(),
                                    counts.as<i64>(),
                                    sums.as<typename Zones<L, T>::Total>(),
                                    lows.as<T>(),
                                    highs.as<T>(),
                                    above.as<double>(),
                                    squares.count() ? squares.as<double>() : nullptr};
            const WithoutGil released;
            rows = zones.run();
        });
    });
    return rows;
}

inline Methods region_methods() {
    return {method<pool_regions>("regions"), method<weigh_axis>("weigh"), method<measure_zones>("zones")};
}
