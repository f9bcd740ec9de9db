// The folds compiled with AVX2. They are slow to compile, and as a module apart they get a core of their own.
#include "fold_calls.hpp"

PyMODINIT_FUNC PyInit__avx2_folds() { return module_of("_avx2_folds", {fold_methods()}); }
