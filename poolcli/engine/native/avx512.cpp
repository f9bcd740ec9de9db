// The kernels that AVX-512 makes quicker. The others are bound by memory, or were measured to be no faster with it.
#include "median_call.hpp"

PyMODINIT_FUNC PyInit__avx512() { return module_of("_avx512", {median_methods()}); }
