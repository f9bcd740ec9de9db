"""The C++ kernels. Each .cpp file is a module, and all but `_baseline` are built only on x86-64."""
