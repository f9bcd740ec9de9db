// The kernels for any CPU.
#define MODULE_NAME "_baseline"
#define MODULE_INIT PyInit__baseline
#include "module.hpp"
