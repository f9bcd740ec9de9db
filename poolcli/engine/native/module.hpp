// The functions that engine/compiled.py calls. Each picks the kernel for its types and releases the GIL.
#pragma once

#include "call.hpp"

#include <string_view>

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

// fold(..., (op, nodata, skip_nan)), for "max", "min", "sum" and "count".
PyObject* fold_windows(PyObject* args) {
    const Call call(args);
    const char* name;
    PyObject* nodata;
    int nan, outcome = 0;
    call.rest("sOp", &name, &nodata, &nan);
    const std::string_view op = name;
    call.input.dispatch([&](auto type) {
        using T = typename decltype(type)::type;
        if (op == "max" || op == "min") {
            call.output.as<T>();
            const auto cells = read_cells<Key<T>>(nodata, nan, flip_for<T>(op == "min"));
            run(call.grid, call.threads, [&](const Grid& grid) { return maximum(grid, cells), 0; });
            return;
        }
        with_accumulator<T>(call.output, [&](auto accumulator) {
            using A = typename decltype(accumulator)::type;
            const auto cells = read_cells<A>(nodata, nan);
            outcome = run(call.grid, call.threads, [&](const Grid& grid) {
                Copier copier(cells);
                fold<Sum, A>(grid, op == "count" ? counting<T>(cells) : summing<T>(cells), sizeof(A), copier);
                return 0;
            });
        });
    });
    return PyLong_FromLong(outcome);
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

// average(..., (rounding, small, accumulator, nodata, skip_nan, mask)). `small` says that float32 can divide the
// integer sums exactly, and `accumulator` is an array of the type to sum in. A masked window gives NaN, or else 0.
PyObject* average_windows(PyObject* args) {
    const Call call(args);
    PyObject *accumulator_object, *nodata, *mask_object;
    const char* rounding;
    int small, nan, outcome = 0;
    call.rest("spOOpO", &rounding, &small, &accumulator_object, &nodata, &nan, &mask_object);
    const Array sums(accumulator_object, kRead);
    std::optional<Array> marks;
    const Mask mask = mask_object == Py_None ? Mask{} : read_mask(call.input, marks.emplace(mask_object, kRead));
    call.input.among<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, int64_t, float, double>([&](auto type) {
        using T = typename decltype(type)::type;
        call.output.as<T>();
        with_accumulator<T>(sums, [&](auto accumulator) {
            using A = typename decltype(accumulator)::type;
            auto cells = read_cells<A>(nodata, nan);
            cells.mask = mask;
            auto kernel = average<T, A, std::conditional_t<sizeof(A) == 8, double, float>>;
            if constexpr (std::is_same_v<A, int32_t>) kernel = small ? kernel : average<T, A, double>;
            outcome = run(call.grid, call.threads,
                          [&](const Grid& grid) { return kernel(grid, cells, rounding_named(rounding)); });
        });
    });
    return PyLong_FromLong(outcome);
}

template <int C, class T, class F> void average_weighted(const Grid& grid, Rounding rule) {
    if (sizeof(T) == 1 && halve_by_alpha(grid, rule)) return;
    AlphaDivider<C, F, T, F> divider(rule);
    fold<Sum, F>(grid, {combine_weighted<C, T, F>, {}, T(0)}, sizeof(T), divider);
}

// average_by_alpha(..., (rounding, small)), for pixels whose last channel is alpha.
PyObject* average_by_alpha(PyObject* args) {
    const Call call(args);
    const char* rounding;
    int small;
    call.rest("sp", &rounding, &small);
    const i64 channels = call.grid.channels;
    if (channels != call.input.size(call.input.ndim() - 1) || (channels != 2 && channels != 4))
        return PyLong_FromLong(kNotDone);
    call.input.among<uint8_t, uint16_t>([&](auto type) {
        using T = typename decltype(type)::type;
        call.output.as<T>();
        auto kernel = channels == 2 ? average_weighted<2, T, double> : average_weighted<4, T, double>;
        if constexpr (sizeof(T) == 1) {
            if (small) kernel = channels == 2 ? average_weighted<2, T, float> : average_weighted<4, T, float>;
        }
        run(call.grid, call.threads, [&](const Grid& grid) { return kernel(grid, rounding_named(rounding)), 0; });
    });
    return PyLong_FromLong(0);
}

// locate(..., (op, indices)), for "max" and "min" on wide pixels. The indices are laid out like the output.
PyObject* locate_in_planes(PyObject* args) {
    const Call call(args);
    const char* name;
    PyObject* indices_object;
    int outcome = 0;
    call.rest("sO", &name, &indices_object);
    const Array indices(indices_object, kWrite | kFlat);
    require(call.output.count() == indices.count(), "the results differ in size");
    i64* const found = indices.as<i64>();
    call.input.dispatch([&](auto type) {
        using T = typename decltype(type)::type;
        const T* const values = call.output.as<T>();
        const Cells<Key<T>> cells{flip_for<T>(std::string_view(name) == "min")};
        outcome = run(call.grid, call.threads, [&](const Grid& grid) {
            return locate_in_wide_pixels(grid, cells, found + (reinterpret_cast<T*>(grid.output) - values)) ? 0
                                                                                                            : kNotDone;
        });
    });
    return PyLong_FromLong(outcome);
}

// select(op, input, first, second, windows, nodata, skip_nan, blank). The two results are the value
// and its tap for "max" and "min", and the middle values for "median". "mode" leaves the second alone.
PyObject* select_cells(PyObject* args) {
    const char* name;
    PyObject *input_object, *first_object, *second_object, *windows, *nodata, *blank_object;
    int nan;
    long long numerator = 0, denominator = 1;
    require(PyArg_ParseTuple(args, "sOOOOOpO|LL", &name, &input_object, &first_object, &second_object, &windows,
                             &nodata, &nan, &blank_object, &numerator, &denominator),
            "");
    const std::string_view op = name;
    const Array input(input_object, kRead), first(first_object, kWrite | kFlat), second(second_object, kWrite | kFlat);
    require(first.count() == second.count(), "the results differ in size");
    const Grid grid = read_grid(input, first, windows);
    input.dispatch([&](auto type) {
        using T = typename decltype(type)::type;
        using K = Key<T>;
        const auto cells = read_cells<K>(nodata, nan, flip_for<T>(op == "min"));
        const K blank = read_number<K>(blank_object);
        const bool located = op == "max" || op == "min";
        require(first.holds<T>() && (located ? second.holds<int32_t>() : second.holds<T>()),
                "a result has the wrong dtype");
        const WithoutGil released;
        if (located) locate(grid, cells, first.data<K>(), second.data<int32_t>());
        else if (op != "mode" || !halve_labels(grid, cells))
            Ranker<K>::run(grid, cells, blank, {numerator, denominator}, first.data<K>(),
                           op == "rank" ? second.data<K>() : nullptr);
    });
    Py_RETURN_NONE;
}

// deviations(..., (nodata, skip_nan)), into a contiguous output of floats.
PyObject* standard_deviations(PyObject* args) {
    const Call call(args);
    PyObject* nodata;
    int nan;
    call.rest("Op", &nodata, &nan);
    const Array results(PyTuple_GetItem(args, 1), kWrite | kFlat);
    call.input.dispatch([&](auto type) {
        using T = typename decltype(type)::type;
        using Wide = std::conditional_t<std::is_same_v<Key<T>, int64_t>, int64_t, double>;
        const auto cells = read_cells<Key<T>>(nodata, nan, flip_for<T>(false));
        results.among<float, double>([&](auto result) {
            using R = typename decltype(result)::type;
            const WithoutGil released;
            Deviation<Wide, R>::run(call.grid, cells, results.data<R>());
        });
    });
    return PyLong_FromLong(0);
}

// regions(rule, input as CHW, output as NCHW, boxes, divisors, *rows, *columns), where each axis is
// (starts, cells, weights, origin).
PyObject* pool_regions(PyObject* args) {
    const char* name;
    PyObject* o[10];
    long long top, left;
    require(PyArg_ParseTuple(args, "sOOOOOOOLOOOL", &name, o, o + 1, o + 2, o + 3, o + 4, o + 5, o + 6, &top, o + 7,
                             o + 8, o + 9, &left),
            "");
    const std::string_view rule = name;
    const Array input(o[0], kRead), output(o[1], kWrite), boxes(o[2], kFlat), divisors(o[3], kFlat);
    const Array y[] = {{o[4], kFlat}, {o[5], kFlat}, {o[6], kFlat}},
                x[] = {{o[7], kFlat}, {o[8], kFlat}, {o[9], kFlat}};
    require(input.ndim() == 3 && output.ndim() == 4 && input.size(0) == output.size(1), "the shapes differ");
    const auto table = [](const Array* axis, i64 bins, i64 origin) {
        return TapTable{axis[0].as<i64>(), axis[1].as<i64>(), axis[2].as<double>(), bins, origin};
    };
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
                     table(y, output.size(2), top),
                     table(x, output.size(3), left)};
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
    Py_RETURN_NONE;
}

#ifdef __F16C__
// convert_halves(source, target), between float16 and float32 -> overflowed.
PyObject* convert_halves(PyObject* args) {
    PyObject *source_object, *target_object;
    require(PyArg_ParseTuple(args, "OO", &source_object, &target_object), "");
    const Array source(source_object, kFlat), target(target_object, kWrite | kFlat);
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
    return PyBool_FromLong(std::fetestexcept(FE_OVERFLOW));
}
#endif

// The widest vectors that this CPU has all the needed instructions for, in bits.
PyObject* cpu_vector_bits(PyObject*) {
    int bits = 128;
#ifdef __x86_64__
    // Every CPU with both of these has F16C too.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        bits = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") ? 512 : 256;
#endif
    return PyLong_FromLong(bits);
}

PyMethodDef methods[] = {
    {"fold", guarded<fold_windows>, METH_VARARGS, nullptr},
    {"average", guarded<average_windows>, METH_VARARGS, nullptr},
    {"average_by_alpha", guarded<average_by_alpha>, METH_VARARGS, nullptr},
    {"locate", guarded<locate_in_planes>, METH_VARARGS, nullptr},
    {"median", guarded<sliding_medians>, METH_VARARGS, nullptr},
    {"select", guarded<select_cells>, METH_VARARGS, nullptr},
    {"deviations", guarded<standard_deviations>, METH_VARARGS, nullptr},
    {"regions", guarded<pool_regions>, METH_VARARGS, nullptr},
#ifdef __F16C__
    {"convert_halves", guarded<convert_halves>, METH_VARARGS, nullptr},
#endif
    {"cpu_vector_bits", guarded<cpu_vector_bits>, METH_NOARGS, nullptr},
    {nullptr, nullptr, 0, nullptr},
};

}  // namespace

PyMODINIT_FUNC MODULE_INIT() { return module_of(MODULE_NAME, methods); }
