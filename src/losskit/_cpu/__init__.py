"""The CPU kernels. Front ends call `launch`, which imports Numba on first use."""
