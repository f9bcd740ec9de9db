// The functions that engine/compiled.py calls. Each picks the kernel for its types and releases the GIL.
#pragma once

#include "binding.hpp"

#include <cfenv>
#include <string_view>

#include "fold.hpp"
#include "halve.hpp"
#include "maps.hpp"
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

// Runs a kernel and tells whether a float overflowed in it.
template <class Kernel> bool overflows(Kernel kernel) {
    const WithoutGil released;
    std::feclearexcept(FE_OVERFLOW);
    kernel();
    return std::fetestexcept(FE_OVERFLOW);
}

// fold(op, input, output, windows, nodata, skip_nan) -> overflowed, for "max", "min", "sum" and "count".
PyObject* fold_windows(PyObject* args) {
    const char* name;
    PyObject *input_object, *output_object, *windows, *nodata;
    int nan;
    require(PyArg_ParseTuple(args, "sOOOOp", &name, &input_object, &output_object, &windows, &nodata, &nan), "");
    const std::string_view op = name;
    const Array input(input_object, kRead), output(output_object, kWrite);
    const Grid grid = read_grid(input, output, windows);
    bool overflowed = false;
    input.dispatch([&](auto type) {
        using T = typename decltype(type)::type;
        if (op == "max" || op == "min") {
            using K = Key<T>;
            output.as<T>();
            const auto cells = read_cells<K>(nodata, nan, flip_for<T>(op == "min"));
            const auto read = cells.can_be_missing() ? combine<Max, K, K, Reading::masked>
                              : cells.flip           ? combine<Max, K, K, Reading::keys>
                                                     : combine<Max, K, K, Reading::plain>;
            const WithoutGil released;
            if (!cells.can_be_missing() &&
                (halve<Max, K, K>(grid, cells) || (!cells.flip && pool_small_maps<Max, K>(grid))))
                return;
            return fold<Max, K>(grid, {read, cells, cells.flipped(kLowest<K>)}, sizeof(K), Copier(cells));
        }
        with_accumulator<T>(output, [&](auto accumulator) {
            using A = typename decltype(accumulator)::type;
            const auto cells = read_cells<A>(nodata, nan);
            const auto read = op == "count"            ? combine<Sum, T, A, Reading::presence>
                              : cells.can_be_missing() ? combine<Sum, T, A, Reading::masked>
                                                       : combine<Sum, T, A, Reading::plain>;
            const T neutral = cells.can_be_missing() ? T(cells.absent()) : T(0);
            overflowed = overflows([&] { fold<Sum, A>(grid, {read, cells, neutral}, sizeof(A), Copier(cells)); });
        });
    });
    return PyBool_FromLong(overflowed);
}

// average(input, output, windows, accumulator, small) -> overflowed. `accumulator` is an array of
// the type to sum in, and `small` says that float32 can divide the integer sums exactly.
PyObject* average_windows(PyObject* args) {
    PyObject *input_object, *output_object, *windows, *accumulator_object;
    int small;
    require(PyArg_ParseTuple(args, "OOOOp", &input_object, &output_object, &windows, &accumulator_object, &small), "");
    const Array input(input_object, kRead), output(output_object, kWrite), sums(accumulator_object, kRead);
    const Grid grid = read_grid(input, output, windows);
    bool overflowed = false;
    input.among<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, int64_t, float, double>([&](auto type) {
        using T = typename decltype(type)::type;
        output.as<T>();
        with_accumulator<T>(sums, [&](auto accumulator) {
            using A = typename decltype(accumulator)::type;
            const auto run = [&](auto divider) {
                const Reader<A> reader(combine<Sum, T, A, Reading::plain>, {}, T(0));
                overflowed = overflows([&] {
                    if constexpr (sizeof(A) == (kIsFloat<T> ? 1 : 2) * sizeof(T)) {
                        if (halve<Sum, T, A>(grid, {}) || pool_small_maps<Sum, A>(grid)) return;
                    }
                    fold<Sum, A>(grid, reader, sizeof(T), std::move(divider));
                });
            };
            if constexpr (std::is_same_v<A, int32_t>)
                small ? run(Divider<A, T, float>{}) : run(Divider<A, T, double>{});
            else run(Divider<A, T, std::conditional_t<sizeof(A) == 8, double, float>>{});
        });
    });
    return PyBool_FromLong(overflowed);
}

// select(op, input, first, second, windows, nodata, skip_nan, blank). The two results are the value
// and its tap for "max" and "min", and the middle values for "median". "mode" leaves the second alone.
PyObject* select_cells(PyObject* args) {
    const char* name;
    PyObject *input_object, *first_object, *second_object, *windows, *nodata, *blank_object;
    int nan;
    require(PyArg_ParseTuple(args, "sOOOOOpO", &name, &input_object, &first_object, &second_object, &windows, &nodata,
                             &nan, &blank_object),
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
            Ranker<K>::run(grid, cells, blank, first.data<K>(), op == "median" ? second.data<K>() : nullptr);
    });
    Py_RETURN_NONE;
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
    return PyBool_FromLong(overflows([&] {
        i64 i = 0;
        if (widen) {
            for (; i + 8 <= n; i += 8) _mm256_storeu_ps(floats + i, _mm256_cvtph_ps(__m128i(load<8>(halves + i))));
            for (; i < n; ++i) floats[i] = _cvtsh_ss(halves[i]);
        } else {
            for (; i + 8 <= n; i += 8) store(halves + i, Vector<int16_t, 8>(_mm256_cvtps_ph(load<8>(floats + i), 0)));
            for (; i < n; ++i) halves[i] = _cvtss_sh(floats[i], 0);
        }
    }));
}
#endif

PyObject* cpu_has_avx2(PyObject*) {
#ifdef __x86_64__
    // Every CPU with both of these has F16C too.
    return PyBool_FromLong(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
#else
    Py_RETURN_FALSE;
#endif
}

PyMethodDef methods[] = {
    {"fold", guarded<fold_windows>, METH_VARARGS, nullptr},
    {"average", guarded<average_windows>, METH_VARARGS, nullptr},
    {"select", guarded<select_cells>, METH_VARARGS, nullptr},
    {"regions", guarded<pool_regions>, METH_VARARGS, nullptr},
#ifdef __F16C__
    {"convert_halves", guarded<convert_halves>, METH_VARARGS, nullptr},
#endif
    {"cpu_has_avx2", guarded<cpu_has_avx2>, METH_NOARGS, nullptr},
    {nullptr, nullptr, 0, nullptr},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, MODULE_NAME, nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC MODULE_INIT() { return PyModuleDef_Init(&definition); }
