// The functions for max, min, sum and average. Each picks the kernel for its types and windows.
#pragma once

#include "call.hpp"

#include "alpha.hpp"
#include "fold.hpp"
#include "global.hpp"
#include "halve.hpp"
#include "halves.hpp"
#include "layers.hpp"
#include "pairs.hpp"
#include "pixels.hpp"
#include "shifts.hpp"
#include "strided.hpp"

// body(Type<A>) if sums of T may be kept in the type A of `sums`.
template <class T, class Body> void with_accumulator(const Array& sums, Body body) {
    if constexpr (std::is_same_v<T, float>) sums.among<float, double>(body);
    else if constexpr (kIsFloat<T>) sums.among<double>(body);
    else if constexpr (sizeof(T) == 1) sums.among<int16_t, int32_t, int64_t>(body);
    else if constexpr (sizeof(T) == 2) sums.among<int32_t, int64_t>(body);
    else sums.among<int64_t>(body);
}

template <class Op> bool pool_small_windows(const Grid& grid) {
    if (ShiftPooler<Op>::suits(grid)) return ShiftPooler<Op>::run(grid);
    if (LayerPooler<Op, float>::suits(grid)) return LayerPooler<Op, float>::run(grid);
    if constexpr (std::is_same_v<Op, MinOfNumbers>) return false;
    else return pool_strided<std::conditional_t<std::is_same_v<Op, Sum>, Sum, Max>>(grid);
}

// True if the windows are of a kind that networks and filters have, and are done. Sums are kept as A.
template <class Op, class T, class A = T> bool pool_layer(const Grid& grid, bool is_min = false) {
    using Quick = std::conditional_t<std::is_same_v<Op, Max>, MaxOfNumbers, Op>;
    if constexpr (std::is_same_v<T, float>) {
        if (is_min) return pool_small_windows<MinOfNumbers>(grid);
        if (const auto runs = runs_of(grid); runs && runs->channels == 1) {
            const T* const input = reinterpret_cast<const T*>(grid.input);
            pool_runs<Op, A>(input, reinterpret_cast<T*>(grid.output), runs->count, runs->length);
            return true;
        }
        if (std::is_same_v<A, float>) return pool_small_windows<Quick>(grid);
    } else if constexpr (std::is_same_v<T, A> &&
                         (std::is_same_v<T, double> || (std::is_unsigned_v<T> && sizeof(T) <= 2))) {
        if constexpr (std::is_same_v<Op, Max>) {
            if (is_min) return LayerPooler<MinOfNumbers, T>::suits(grid) && LayerPooler<MinOfNumbers, T>::run(grid);
        }
        return LayerPooler<Quick, T>::suits(grid) && LayerPooler<Quick, T>::run(grid);
    }
    return false;
}

// Sets `are_finite` if it has seen that the results are.
template <class T, class K> void maximum(const Grid& grid, const Cells<K>& cells, bool& are_finite) {
    if (!cells.can_be_missing()) {
        const auto as_layer = [&] { return pool_layer<Max, T>(grid, cells.flip != flip_for<T>(false)); };
        const auto at_once = [&] {
            return halve<Max, K, K>(grid, cells) || pool_wide_pixels<Max>(grid, cells, &are_finite);
        };
        // To read each tap of each window is quicker, unless the windows share most of their cells.
        const bool share_cells = grid.planes() > 2 || grid.width.kernel > 2 * grid.width.stride;
        if (share_cells ? as_layer() || at_once() : at_once() || as_layer()) return;
    }
    const auto read = cells.can_be_missing() ? combine<Max, K, K, Reading::masked>
                      : cells.flip           ? combine<Max, K, K, Reading::keys>
                                             : combine<Max, K, K, Reading::plain>;
    Copier copier(cells);
    fold<Max, K>(grid, {read, cells, cells.flipped(kLowest<K>)}, sizeof(K), copier);
}

template <class T, class A> Reader<A> summing(const Cells<A>& cells) {
    if (cells.can_be_missing()) return {combine_present<T, A>, cells, T(cells.absent())};
    Reader<A> reader{combine<Sum, T, A, Reading::plain>, cells, T(0)};
    if constexpr (std::is_same_v<T, uint8_t> && sizeof(A) > 2 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
        reader.combine = combine_bytes<A>;
    if constexpr (!kIsFloat<A> && sizeof(T) <= 4) reader.exchange = exchange_row<T, A>;
    return reader;
}

template <class T, class A> Reader<A> counting(const Cells<A>& cells) {
    return {combine<Sum, T, A, Reading::presence>, cells, T(cells.absent())};
}

// For results that lie side by side along the width, as those of a whole array do.
template <class T> bool has_finite_results(const Grid& grid) {
    Vector<T, kLanes<T>> zeros{};  // An infinity or NaN times 0 is NaN.
    grid.each_plane([&](const Rows&, char* result, i64) {
        const i64 n = grid.width.outputs * grid.channels;
        for (i64 y = 0; y < grid.height.outputs; ++y) {
            const T* const row = reinterpret_cast<T*>(result + y * grid.height.out_step);
            auto sum = zeros;
            i64 i = 0;
            for (; i + 2 * kLanes<T> <= n; i += 2 * kLanes<T>)
                sum += load<kLanes<T>>(row + i) * 0 + load<kLanes<T>>(row + i + kLanes<T>) * 0;
            for (; i < n; ++i) sum += row[i] * 0;
            zeros = sum;
        }
    });
    return !any_lane(zeros != 0);
}

inline int run_on_halves(const Call& call, const Kernel& kernel) {
    require(call.output.holds_halves() && call.input.is_flat() && call.output.is_flat(), "the arrays do not match");
    const WithoutGil released;
    const HalfBlocks blocks(call.grid);
    if (!blocks.are_small()) return kNotDone;
    const i64 count = blocks.count(), parts = std::min<i64>(count, call.threads > 1 ? 2 * call.threads : 1);
    return share_out(call.threads, parts, [&](int i) {
        return noting_overflow([&] { return blocks.pool(count * i / parts, count * (i + 1) / parts, kernel); });
    });
}

// Runs a kernel whose results have the type T of its cells. For float16, T is float32.
template <class Op, class T, class A> int run_fold(const Call& call, const Cells<A>& cells, const Kernel& kernel) {
    // Whether a kernel that shares out its own work has done it all.
    const auto pool_globally = [&](const Grid& grid, int threads) {
        return std::is_same_v<T, float> && !cells.flip && !cells.can_be_missing() &&
               PixelRunPooler<Op>::run(grid, threads);
    };
    if (call.input.holds_halves())
        return run_on_halves(call, [&](const Grid& block) { return pool_globally(block, 1) ? 0 : kernel(block); });
    call.output.as<T>();
    if (const WithoutGil released; pool_globally(call.grid, call.threads)) return 0;
    return run(call.grid, call.threads, kernel);
}

// `op` is "max", "min", "sum" or "count". With `only_finite`, any other result of the first two counts as not done.
inline int fold_windows(const Arguments& arguments) {
    const Call call(arguments);
    const std::string_view op = arguments.text("op");
    int outcome = 0;
    const auto pool = [&](auto type) {
        using T = typename decltype(type)::type;
        if (op == "max" || op == "min") {
            const auto cells = read_cells<Key<T>>(arguments, flip_for<T>(op == "min"));
            const bool only_finite = arguments.flag("only_finite");
            outcome = run_fold<Max, T>(call, cells, [&](const Grid& grid) {
                bool are_finite = false;
                maximum<T>(grid, cells, are_finite);
                if constexpr (kIsFloat<T>)
                    return only_finite && !are_finite && !has_finite_results<T>(grid) ? kNotDone : 0;
                else return 0;
            });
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
    };
    if (call.input.holds_halves() && op != "sum" && op != "count") pool(Type<float>{});
    else call.input.dispatch(pool);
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
        return (divider.means.look_blank() ? kLooksMissing : 0) | (divider.means.had_empty() ? kHadEmpty : 0);
    }
    if constexpr (sizeof(A) == (kIsFloat<T> ? 1 : 2) * sizeof(T)) {
        if (halve<Sum, T, A>(grid, {}, rule)) return 0;
    }
    if constexpr (std::is_same_v<T, A> && kIsFloat<T>) {
        if (pool_wide_pixels<Sum>(grid, cells)) return 0;
    }
    if (pool_layer<Sum, T, A>(grid)) return 0;
    Divider<A, T, F> divider(rule);
    fold<Sum, A>(grid, summing<T>(cells), sizeof(T), divider);
    return 0;
}

// `is_small` says that float32 can divide the integer sums exactly, and `accumulator` is an array of the type to sum
// in. A masked window gives NaN, or else 0.
inline int average_windows(const Arguments& arguments) {
    const Call call(arguments);
    const Rounding rounding = rounding_named(arguments.text("rounding"));
    const bool small = arguments.flag("is_small");
    const Array sums(arguments["accumulator"], kRead);
    PyObject* const mask_object = arguments["mask"];
    std::optional<Array> marks;
    const Mask mask = mask_object == Py_None ? Mask{} : read_mask(call.input, marks.emplace(mask_object, kRead));
    int outcome = kNotDone;
    const auto pool = [&](auto type) {
        using T = typename decltype(type)::type;
        with_accumulator<T>(sums, [&](auto accumulator) {
            using A = typename decltype(accumulator)::type;
            // Windows that need sums so much wider than their cells give few results, which the caller can divide.
            if constexpr (sizeof(T) > 2 || sizeof(A) < 8) {
                auto cells = read_cells<A>(arguments);
                cells.mask = mask;
                auto kernel = average<T, A, std::conditional_t<sizeof(A) == 8, double, float>>;
                if constexpr (std::is_same_v<A, int32_t>) kernel = small ? kernel : average<T, A, double>;
                outcome =
                    run_fold<Sum, T>(call, cells, [&](const Grid& grid) { return kernel(grid, cells, rounding); });
            }
        });
    };
    if (call.input.holds_halves() && !mask) pool(Type<float>{});
    else call.input.among<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, int64_t, float, double>(pool);
    return outcome;
}

// The `op` "max" or "avg" of whole runs of float32 pixels, such as the tokens of a sentence, under a mask of pixels.
// Weights other than 0 and 1 count as not done.
inline int pool_kept_pixels(const Arguments& arguments) {
    const Call call(arguments);
    const Array weights(arguments["weights"], kFlat);
    const auto runs = runs_of(call.grid);
    if (!call.input.holds<float>() || !runs || runs->count * runs->length != weights.count()) return kNotDone;
    call.output.as<float>();
    std::vector<uint8_t> kept(weights.count());
    bool is_mask = true;
    weights.dispatch([&](auto type) {
        const auto* weight = weights.data<typename decltype(type)::type>();
        for (uint8_t& is_kept : kept) is_kept = *weight != 0, is_mask &= *weight++ == is_kept;
    });
    const bool is_max = arguments.text("op") == std::string_view("max");
    const auto pool = is_max ? PixelRunPooler<Max>::run : PixelRunPooler<Sum>::run;
    const WithoutGil released;
    return is_mask && pool(call.grid, call.threads, kept.data()) ? 0 : kNotDone;
}

// Sums are kept as A, and divided as F.
template <int C, class T, class F, class A = F> void average_weighted(const Grid& grid, Rounding rule) {
    if (sizeof(T) == 1 && halve_by_alpha(grid, rule)) return;
    AlphaDivider<C, A, T, F> divider(rule);
    fold<Sum, A>(grid, {combine_weighted<C, T, A>, {}, T(0)}, sizeof(T), divider);
}

// For pixels whose last channel is alpha.
inline int average_by_alpha(const Arguments& arguments) {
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
            const i64 taps = call.grid.planes() * call.grid.height.most_taps() * call.grid.width.most_taps();
            if (taps <= INT32_MAX / (255 * 255))
                kernel =
                    channels == 2 ? average_weighted<2, T, double, int32_t> : average_weighted<4, T, double, int32_t>;
            if (small) kernel = channels == 2 ? average_weighted<2, T, float> : average_weighted<4, T, float>;
        }
        run(call.grid, call.threads, [&](const Grid& grid) { return kernel(grid, rounding), 0; });
    });
    return 0;
}

// For the `op` "max" or "min" on wide pixels. The indices are laid out like the output.
inline int locate_in_planes(const Arguments& arguments) {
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

// Between float16 and float32.
inline int convert_halves(const Arguments& arguments) {
    const Array input(arguments["input"], kFlat), output(arguments["output"], kWrite | kFlat);
    require(input.count() == output.count() && input.holds_halves() != output.holds_halves(),
            "the arrays do not match");
    float* const floats = (input.holds_halves() ? output : input).as<float>();
    const WithoutGil released;
    if (input.holds_halves()) return widen(input.data<Half>(), floats, input.count()), 0;
    return noting_overflow([&] { return narrow(floats, output.data<Half>(), input.count()), 0; });
}

inline Methods fold_methods() {
    return {method<fold_windows>("fold"),
            method<average_windows>("average"),
            method<average_by_alpha>("average_by_alpha"),
            method<locate_in_planes>("locate"),
            method<pool_kept_pixels>("pool_kept"),
            method<convert_halves>("convert_halves")};
}
