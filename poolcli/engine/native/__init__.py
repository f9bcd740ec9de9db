"""The C++ kernels, built as `_baseline` and, on x86-64, as `_avx2`."""
