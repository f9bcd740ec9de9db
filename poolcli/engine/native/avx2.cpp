// The kernels compiled with AVX2, but for the folds. A module of their own keeps that code away from other CPUs.
#include "median_call.hpp"
#include "region_calls.hpp"
#include "stack_calls.hpp"

// Between float16 and float32.
static int convert_halves(const Arguments& arguments) {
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

PyMODINIT_FUNC PyInit__avx2() {
    const Methods own{method<convert_halves>("convert_halves")};
    return module_of("_avx2", {median_methods(), region_methods(), stack_methods(), own});
}
