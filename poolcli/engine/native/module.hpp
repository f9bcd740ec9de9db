// The functions that engine/compiled.py calls. Each picks the kernel for its types and releases the GIL.
#pragma once

#include "call.hpp"

#include "alpha.hpp"
#include "deviation.hpp"
#include "fold.hpp"
#include "halve.hpp"
#include "maps.hpp"
#include "median_call.hpp"
#include "pairs.hpp"
#include "pixels.hpp"
#include "roi.hpp"
#include "select.hpp"
#include "weigh.hpp"
#include "zones.hpp"

namespace {

// body(Type<A>) if sums of T may be kept in the type A of `sums`.
template <class T, class Body> void with_accumulator(const Array& sums, Body body) {
    if constexpr (std::is_same_v<T, float>) sums.among<float, double>(body);
    else if constexpr (kIsFloat<T>) sums.among<double>(body);
    else if constexpr (sizeof(T) == 1) sums.among<int16_t, int32_t, int64_t>(body);
    else if constexpr (sizeof(T) == 2) sums.among<int32_t, int64_t>(body);
    else sums.among<int64_t>(body);
}

template <class K> void maximum(const Grid& grid, const Cells<K>& cells) {
    if (!cells.can_be_missing() && ((!cells.flip && pool_small_maps<Max, K>(grid)) ||
                                    pool_wide_pixels<Max>(grid, cells) || halve<Max, K, K>(grid, cells)))
        return;
    const auto read = cells.can_be_missing() ? combine<Max, K, K, Reading::masked>
                      : cells.flip           ? combine<Max, K, K, Reading::keys>
                                             : combine<Max, K, K, Reading::plain>;
    Copier copier(cells);
    fold<Max, K>(grid, {read, cells, cells.flipped(kLowest<K>)}, sizeof(K), copier);
}

template <class T, class A> Reader<A> summing(const Cells<A>& cells) {
    if (cells.can_be_missing()) return {combine<Sum, T, A, Reading::masked>, cells, T(cells.absent())};
    if constexpr (std::is_same_v<T, uint8_t> && sizeof(A) > 2 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
        return {combine_bytes<A>, cells, T(0)};
    else return {combine<Sum, T, A, Reading::plain>, cells, T(0)};
}

template <class T, class A> Reader<A> counting(const Cells<A>& cells) {
    return {combine<Sum, T, A, Reading::presence>, cells, T(cells.absent())};
}

// `op` is "max", "min", "sum" or "count".
int fold_windows(const Arguments& arguments) {
    const Call call(arguments);
    const std::string_view op = arguments.text("op");
    int outcome = 0;
    call.input.dispatch([&](auto type) {
        using T = typename decltype(type)::type;
        if (op == "max" || op == "min") {
            call.output.as<T>();
            const auto cells = read_cells<Key<T>>(arguments, flip_for<T>(op == "min"));
            run(call.grid, call.threads, [&](const Grid& grid) { return maximum(grid, cells), 0; });
            return;
        }
        with_accumulator<T>(call.output, [&](auto accumulator) {
            using A = typename decltype(accumulator)::type;
            const auto cells = read_cells<A>(arguments);
            outcome = run(call.grid, call.threads, [&](const Grid& grid) {
                Copier copier(cells);
                fold<Sum, A>(grid, op == "count" ? counting<T>(cells) : summing<T>(cells), sizeof(A), copier);
                return 0;
            });
        });
    });
    return outcome;
}

// The mean of whole windows, or of their cells that are not missing.
template <class T, class A, class F> int average(const Grid& grid, const Cells<A>& cells, Rounding rule) {
    if (cells.can_be_missing()) {
        const Reader<A> counter = counting<T>(cells);
        PresenceDivider<A, T, F> divider(rule, cells.mask ? std::numeric_limits<T>::quiet_NaN() : T(cells.absent()));
        bool is_done = false;
        if constexpr (sizeof(T) <= 2 && std::is_same_v<F, float>)
            is_done = halve_present<T>(grid, cells, rule, divider.means);
        if (!is_done) fold<Sum, A>(grid, summing<T>(cells), sizeof(T), divider, &counter);
        return divider.means.look_blank() ? kLooksMissing : 0;
    }
    if constexpr (std::is_same_v<T, A> && kIsFloat<T>) {
        if (pool_small_maps<Sum, T>(grid) || pool_wide_pixels<Sum>(grid, cells)) return 0;
    }
    if constexpr (sizeof(A) == (kIsFloat<T> ? 1 : 2) * sizeof(T)) {
        if (halve<Sum, T, A>(grid, {}, rule)) return 0;
    }
    Divider<A, T, F> divider(rule);
    fold<Sum, A>(grid, summing<T>(cells), sizeof(T), divider);
    return 0;
}

// `is_small` says that float32 can divide the integer sums exactly, and `accumulator` is an array of the type to sum
// in. A masked window gives NaN, or else 0.
int average_windows(const Arguments& arguments) {
    const Call call(arguments);
    const Rounding rounding = rounding_named(arguments.text("rounding"));
    const bool small = arguments.flag("is_small");
    const Array sums(arguments["accumulator"], kRead);
    PyObject* const mask_object = arguments["mask"];
    std::optional<Array> marks;
    const Mask mask = mask_object == Py_None ? Mask{} : read_mask(call.input, marks.emplace(mask_object, kRead));
    int outcome = 0;
    call.input.among<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, int64_t, float, double>([&](auto type) {
        using T = typename decltype(type)::type;
        call.output.as<T>();
        with_accumulator<T>(sums, [&](auto accumulator) {
            using A = typename decltype(accumulator)::type;
            auto cells = read_cells<A>(arguments);
            cells.mask = mask;
            auto kernel = average<T, A, std::conditional_t<sizeof(A) == 8, double, float>>;
            if constexpr (std::is_same_v<A, int32_t>) kernel = small ? kernel : average<T, A, double>;
            outcome = run(call.grid, call.threads, [&](const Grid& grid) { return kernel(grid, cells, rounding); });
        });
    });
    return outcome;
}

template <int C, class T, class F> void average_weighted(const Grid& grid, Rounding rule) {
    if (sizeof(T) == 1 && halve_by_alpha(grid, rule)) return;
    AlphaDivider<C, F, T, F> divider(rule);
    fold<Sum, F>(grid, {combine_weighted<C, T, F>, {}, T(0)}, sizeof(T), divider);
}

// For pixels whose last channel is alpha.
int average_by_alpha(const Arguments& arguments) {
    const Call call(arguments);
    const Rounding rounding = rounding_named(arguments.text("rounding"));
    const bool small = arguments.flag("is_small");
    const i64 channels = call.grid.channels;
    if (channels != call.input.size(call.input.ndim() - 1) || (channels != 2 && channels != 4)) return kNotDone;
    call.input.among<uint8_t, uint16_t>([&](auto type) {
        using T = typename decltype(type)::type;
        call.output.as<T>();
        auto kernel = channels == 2 ? average_weighted<2, T, double> : average_weighted<4, T, double>;
        if constexpr (sizeof(T) == 1) {
            if (small) kernel = channels == 2 ? average_weighted<2, T, float> : average_weighted<4, T, float>;
        }
        run(call.grid, call.threads, [&](const Grid& grid) { return kernel(grid, rounding), 0; });
    });
    return 0;
}

// For the `op` "max" or "min" on wide pixels. The indices are laid out like the output.
int locate_in_planes(const Arguments& arguments) {
    const Call call(arguments);
    const std::string_view op = arguments.text("op");
    const Array indices(arguments["indices"], kWrite | kFlat);
    int outcome = 0;
    require(call.output.count() == indices.count(), "the results differ in size");
    i64* const found = indices.as<i64>();
    call.input.dispatch([&](auto type) {
        using T = typename decltype(type)::type;
        const T* const values = call.output.as<T>();
        const Cells<Key<T>> cells{flip_for<T>(op == "min")};
        outcome = run(call.grid, call.threads, [&](const Grid& grid) {
            return locate_in_wide_pixels(grid, cells, found + (reinterpret_cast<T*>(grid.output) - values)) ? 0
                                                                                                            : kNotDone;
        });
    });
    return outcome;
}

// `output` and `second` get the value and its tap for the `op` "max" or "min", and for "rank" the two values around
// the share `numerator / denominator`. "mode" leaves `second` alone.
int select_cells(const Arguments& arguments) {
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
        if (located) locate(grid, cells, first.data<K>(), second.data<int32_t>());
        else if (op != "mode" || !halve_labels(grid, cells))
            Ranker<K>::run(grid, cells, blank, {numerator, denominator}, first.data<K>(),
                           op == "rank" ? second.data<K>() : nullptr);
    });
    return 0;
}

// Into a contiguous output of floats.
int standard_deviations(const Arguments& arguments) {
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
int pool_regions(const Arguments& arguments) {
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

int weigh_axis(const Arguments& arguments) {
    const Array input(arguments["input"], kFlat), output(arguments["output"], kWrite | kFlat);
    const Array firsts(arguments["firsts"], kFlat), starts(arguments["starts"], kFlat);
    const Array weights(arguments["weights"], kFlat);
    require(input.ndim() == 3 && output.ndim() == 3 && firsts.count() == output.size(1), "the shapes differ");
    input.among<uint8_t, uint16_t, int16_t, float, double>([&](auto type) {
        output.among<float, double>([&](auto result) {
            using T = typename decltype(type)::type;
            using A = typename decltype(result)::type;
            const Weighing<T, A> weighing{input.data<T>(), output.data<A>(), input.size(0),
                                          input.size(1),   output.size(1),   input.size(2),
                                          firsts.as<i64>(), starts.as<i64>(), weights.as<A>()};
            const WithoutGil released;
            weighing.run();
        });
    });
    return 0;
}

// The labels are unsigned. `missing` and `squares` are empty if there is no use for them.
int measure_zones(const Arguments& arguments) {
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
            const Zones<L, T> zones{labels.data<L>(), values.data<T>(),
                                    missing.count() ? missing.as<uint8_t>() : nullptr, labels.count(),
                                    names.as<L>(), counts.as<i64>(), sums.as<typename Zones<L, T>::Total>(),
                                    lows.as<T>(), highs.as<T>(), above.as<double>(),
                                    squares.count() ? squares.as<double>() : nullptr};
            const WithoutGil released;
            rows = zones.run();
        });
    });
    return rows;
}

#ifdef __F16C__
// Between float16 and float32.
int convert_halves(const Arguments& arguments) {
    const Array source(arguments["input"], kFlat), target(arguments["output"], kWrite | kFlat);
    const i64 n = source.count();
    require(n == target.count() && source.item() * target.item() == 8, "the arrays do not match");
    const bool widen = target.holds<float>();
    int16_t* const halves = (widen ? source : target).data<int16_t>();
    float* const floats = (widen ? target : source).as<float>();
    {
        const WithoutGil released;
        std::feclearexcept(FE_OVERFLOW);
        i64 i = 0;
        if (widen) {
            for (; i + 8 <= n; i += 8) _mm256_storeu_ps(floats + i, _mm256_cvtph_ps(__m128i(load<8>(halves + i))));
            for (; i < n; ++i) floats[i] = _cvtsh_ss(halves[i]);
        } else {
            for (; i + 8 <= n; i += 8) store(halves + i, Vector<int16_t, 8>(_mm256_cvtps_ph(load<8>(floats + i), 0)));
            for (; i < n; ++i) halves[i] = _cvtss_sh(floats[i], 0);
        }
    }
    return std::fetestexcept(FE_OVERFLOW) ? kOverflowed : 0;
}
#endif

// The widest vectors that this CPU has all the needed instructions for, in bits.
int cpu_vector_bits(const Arguments&) {
    int bits = 128;
#ifdef __x86_64__
    // Every CPU with both of these has F16C too.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        bits = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") ? 512 : 256;
#endif
    return bits;
}

PyMethodDef methods[] = {
    method<fold_windows>("fold"),
    method<average_windows>("average"),
    method<average_by_alpha>("average_by_alpha"),
    method<locate_in_planes>("locate"),
    method<sliding_medians>("median"),
    method<select_cells>("select"),
    method<standard_deviations>("deviations"),
    method<pool_regions>("regions"),
    method<weigh_axis>("weigh"),
    method<measure_zones>("zones"),
#ifdef __F16C__
    method<convert_halves>("convert_halves"),
#endif
    method<cpu_vector_bits>("cpu_vector_bits"),
    {nullptr, nullptr, 0, nullptr},
};

}  // namespace

PyMODINIT_FUNC MODULE_INIT() { return module_of(MODULE_NAME, methods); }
