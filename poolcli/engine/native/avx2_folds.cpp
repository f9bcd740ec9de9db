// The folds compiled with AVX2. They take as long to compile as all the other modules, so they get a core of their own.
#include "fold_calls.hpp"

PyMODINIT_FUNC PyInit__avx2_folds() { return module_of("_avx2_folds", {fold_methods()}); }
