"""Explicit vectors for Numba kernels.

Numba functions may call plain Python functions marked `@lanewise`. Such a function runs once, at
compile time, on `Vector` and `Pointer` objects that write its instructions. LLVM maps those to
whatever the processor has.
"""
