"""A CUDA driver that does nothing, so that Triton's real launcher runs without a card.

python tests/fake_cuda.py

That launches one kernel twice, and once more on unaligned logits. It prints as JSON the bytes
that the driver got, and when Triton was asked for the kernel.
"""

import ctypes
import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
import triton
from backends import triton_for_cpu_tensors
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaDriver

import losskit.torch as lt
from losskit.torch._gpu.launch import compile_and_launch

_IDLE = """
cuCtxGetDevice cuCtxGetLimit cuCtxSetCurrent cuCtxSetLimit cuDeviceGet cuDevicePrimaryCtxRetain
cuDriverGetVersion cuFuncSetAttribute cuFuncSetCacheConfig cuGetErrorString cuModuleGetFunction
cuModuleUnload cuPointerGetAttributes cuStreamIsCapturing
"""
_SOURCE = """
void (*on_launch)(void **);
long launches;
int cuLaunchKernelEx(void *config, void *function, void **parameters) {
    launches++;
    if (on_launch) on_launch(parameters);
    return 0;
}
int cuCtxGetCurrent(long *context) { *context = 1; return 0; }
int cuModuleLoadData(long *module) { *module = 1; return 0; }
int cuDeviceGetAttribute(int *value) { *value = 1 << 15; return 0; }
int cuFuncGetAttribute(int *value) { *value = 1024; return 0; }
int cuPointerGetAttribute(long *value, int which, long address) { *value = address; return 0; }
"""


@contextmanager
def fake_cuda():
    """CPU tensors take the GPU's route, down to this library."""
    source = _SOURCE + "".join(f"int {name}() {{ return 0; }}\n" for name in _IDLE.split())
    with TemporaryDirectory() as folder, triton.knobs.cache.scope(), triton.knobs.nvidia.scope():
        path, options = (
            Path(folder) / "libcuda.so.1",
            "-shared -fPIC -Wl,-soname,libcuda.so.1 -xc -",
        )
        subprocess.run(["cc", *options.split(), "-o", path], input=source, text=True, check=True)
        library = ctypes.CDLL(path)
        triton.knobs.cache.dir = triton.knobs.nvidia.libcuda_path = folder
        triton.runtime.driver.set_active(driver := CudaDriver())
        with (
            patch.multiple(
                driver,
                get_current_device=lambda: -1,
                get_current_stream=lambda _device: 0,
                get_current_target=lambda: GPUTarget("cuda", 90, 32),
            ),
            triton_for_cpu_tensors(compile_and_launch),
        ):
            yield library


def main():
    x, labels, found = torch.zeros(4, 10), torch.arange(4), []

    def launch(kernel, programs, *arguments, **options):
        compiled = kernel.warmup(*arguments, grid=(programs,), **options, enable_fp_fusion=True)
        sizes[:] = re.findall(
            r"\.param \.\w(\d+) ", compiled.asm["ptx"].partition(".entry")[2].partition(")")[0]
        )
        found.append("compiled")
        return compile_and_launch(kernel, programs, *arguments, **options)

    @ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_void_p))
    def record(parameters):
        found.append(
            [ctypes.string_at(parameters[n], int(bits) // 8).hex() for n, bits in enumerate(sizes)]
        )

    sizes = []
    with fake_cuda() as library, triton_for_cpu_tensors(launch):
        ctypes.c_void_p.in_dll(library, "on_launch").value = ctypes.cast(
            record, ctypes.c_void_p
        ).value
        value = lt.cross_entropy(x.requires_grad_(), labels, label_smoothing=0.1)
        saved, upstream = value.grad_fn.saved_gradient, torch.ones(())
        found.clear()
        for logits in (x, x, torch.zeros(41)[1:].view(4, 10)):
            value.grad_fn.kernel.revised((logits, labels, None, None, None), saved, upstream)
    print(json.dumps(found))


if __name__ == "__main__":
    main()
