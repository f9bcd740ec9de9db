"""Arrays in, arrays out: window reducers and regions of interest, on compiled or NumPy kernels."""
