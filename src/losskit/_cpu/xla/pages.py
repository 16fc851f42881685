"""Ask for huge pages, as NumPy does. Faulting in small ones can take longer than a kernel."""

import mmap
from typing import Any

from llvmlite import ir

from losskit._cpu.simd.bridge import lanewise
from losskit._cpu.simd.control import when
from losskit._cpu.simd.vector import call
from losskit._cpu.threads.primitives import address_of

_FEWEST_BYTES = 4 << 20
_INT32 = ir.IntType(32)


@lanewise
def on_huge_pages(buffers: Any) -> None:
    """Each buffer is a pointer and a size in bytes."""
    for pointer, size in buffers if hasattr(mmap, "MADV_HUGEPAGE") else ():
        with when(size >= _FEWEST_BYTES):
            start = address_of(pointer) & -mmap.PAGESIZE
            length = address_of(pointer) + size - start
            advice = _INT32(mmap.MADV_HUGEPAGE)
            call(size.builder, "madvise", _INT32, start.value, length.value, advice)
