// The kernels for any CPU.
#include "fold_calls.hpp"
#include "median_call.hpp"
#include "region_calls.hpp"
#include "stack_calls.hpp"

// The widest vectors that this CPU has all the needed instructions for, in bits.
static int cpu_vector_bits(const Arguments&) {
    int bits = 128;
#ifdef __x86_64__
    // Every CPU with both of these has F16C too.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        bits = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") ? 512 : 256;
#endif
    return bits;
}

PyMODINIT_FUNC PyInit__baseline() {
    const Methods own{method<cpu_vector_bits>("cpu_vector_bits")};
    return module_of("_baseline", {fold_methods(), median_methods(), region_methods(), stack_methods(), own});
}
