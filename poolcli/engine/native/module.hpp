// The functions that engine/compiled.py calls. Each picks the kernel for its types and releases the GIL.
#pragma once

#include "fold_calls.hpp"
#include "median_call.hpp"
#include "region_calls.hpp"
#include "stack_calls.hpp"

namespace {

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
            for (; i + 8 <= n; i += 8) {
                prefetch_beyond(halves + i);
                _mm256_storeu_ps(floats + i, _mm256_cvtph_ps(__m128i(load<8>(halves + i))));
            }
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
    method<sliding_ranks>("ranks"),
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
