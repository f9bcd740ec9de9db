// The kernels for any CPU.
#include "fold_calls.hpp"
#include "median_call.hpp"
#include "region_calls.hpp"
#include "stack_calls.hpp"

static int can_run_avx2(const Arguments&) {
#ifdef __x86_64__
    // Every CPU with both of these has F16C too.
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
    return false;
#endif
}

PyMODINIT_FUNC PyInit__baseline() {
    const Methods own{method<can_run_avx2>("can_run_avx2")};
    return module_of("_baseline", {fold_methods(), median_methods(), region_methods(), stack_methods(), own});
}
