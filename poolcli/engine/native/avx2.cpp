// The kernels compiled with AVX2, but for the folds. A module of their own keeps that code away from other CPUs.
#include "median_call.hpp"
#include "region_calls.hpp"
#include "stack_calls.hpp"

PyMODINIT_FUNC PyInit__avx2() { return module_of("_avx2", {median_methods(), region_methods(), stack_methods()}); }
