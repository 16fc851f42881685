"""What the processor that kernels are compiled for can do."""

from llvmlite import binding
from numba import config


def _features() -> frozenset[str]:
    """The host's, unless NUMBA_CPU_FEATURES or NUMBA_ENABLE_AVX says otherwise."""
    if config.CPU_FEATURES is not None:
        return frozenset(config.CPU_FEATURES.split(","))
    try:
        host = binding.get_host_cpu_features().flatten().split(",")
    except RuntimeError:
        return frozenset()
    return frozenset(name for name in host if config.ENABLE_AVX or not name.startswith("+avx"))


_TRIPLE, _FEATURES = binding.get_process_triple(), _features()

TARGET = _TRIPLE, config.CPU_NAME or binding.get_host_cpu_name(), sorted(_FEATURES)
# One register with AVX-512 or AVX2, and two of SSE's or Arm's.
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32
IS_X86 = _TRIPLE.startswith("x86_64")
ROUNDS_TO_BFLOAT16 = "+avx512bf16" in _FEATURES
CONVERTS_FLOAT16 = "+f16c" in _FEATURES or _TRIPLE.startswith(("aarch64", "arm64"))
