"""Explicit vectors for Numba kernels.

Loops are ordinary Numba. What happens to one vector is a plain Python function marked
`@lanewise`, which runs once, at compile time, on `Vector` and `Pointer` objects that write the
instructions. LLVM maps those to whatever the processor has.
"""

# Registers the CPU's versions of the formulas' operations.
from losskit._cpu.simd import elementary as elementary
