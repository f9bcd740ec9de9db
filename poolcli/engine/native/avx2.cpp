// The same kernels, compiled with AVX2. A module of their own keeps that code away from other CPUs.
#define MODULE_NAME "_avx2"
#define MODULE_INIT PyInit__avx2
#include "module.hpp"
