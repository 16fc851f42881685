"""Send CPU tensors to the Triton kernels, so that the CPU's tests are theirs too.

Without a GPU the kernels run in Triton's interpreter. With one, they run on copies there.
"""

import warnings
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch

from losskit.torch import _context, _kernels

HAS_GPU = torch.cuda.is_available()
needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")


@pytest.fixture(params=["numba", pytest.param("triton", marks=needs_triton)], autouse=True)
def each_backend(request):
    if request.param == "triton" and request.node.get_closest_marker("cpu_only"):
        pytest.skip("does not concern the Triton kernels")
    with triton_for_cpu_tensors() if request.param == "triton" else ExitStack():
        yield request.param


@contextmanager
def triton_for_cpu_tensors(launch=None, verified=False):
    """Unless `verified`, kernels skip their check on first use, and so cannot fall back."""
    from losskit.torch._gpu import launch as launching
    from losskit.torch._gpu import samples, verification

    with (
        patch.object(_context, "backend_of", lambda tensor: "triton" if tensor.is_cpu else None),
        patch.object(_kernels, "_known", {}),
        patch.object(launching, "compile_and_launch", launch or launch_on_copies),
        patch.multiple(verification, _passed=set(), _failed=set()),
        patch.object(samples, "is_sound", verification.is_sound if verified else lambda *_: True),
    ):
        yield


def launch_on_copies(kernel, programs, *arguments, **constants):
    if not HAS_GPU:
        _mend_interpreter()
    tensors = [given for given in arguments if isinstance(given, torch.Tensor)]
    storages = {t.untyped_storage().data_ptr(): t.untyped_storage() for t in tensors}
    copies = {key: s.cuda() if HAS_GPU else s.clone() for key, s in storages.items()}

    def moved(given):
        if not isinstance(given, torch.Tensor):
            return given
        copy = copies[given.untyped_storage().data_ptr()]
        view = torch.empty(0, dtype=given.dtype, device=copy.device)
        return view.set_(copy, given.storage_offset(), given.shape, given.stride())

    # The interpreter computes both sides of a `where` with NumPy, which warns.
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN")
        kernel[(programs,)](*map(moved, arguments), **constants, enable_fp_fusion=True)
    for key, storage in storages.items():
        storage.copy_(copies[key])


@cache
def _mend_interpreter():
    """Where it differs from a GPU, or is needlessly slow."""
    from triton import language
    from triton.runtime import interpreter

    def convert(bits, source, _destination, _rounding):
        """Its own truncates to bfloat16, where a GPU rounds."""
        if source == language.bfloat16:
            return (bits.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
        return torch.tensor(bits).bfloat16().view(torch.uint16).numpy()

    def patch_tensor(tensor, scope, original=interpreter._patch_lang_tensor):
        """NumPy 2.4 no longer takes an array of one number for that number."""
        original(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())

    interpreter._convert_float, interpreter._patch_lang_tensor = convert, patch_tensor
    # Patching the language for every call takes most of the time. Once for each launch will do.
    patch_language = interpreter._patch_lang
    both = SimpleNamespace(__globals__={"tl": language, "core": language.core})
    interpreter._patch_lang = lambda _function: patch_language(both)
    interpreter.InterpretedFunction.__call__ = lambda self, *a, **k: self.rewrite()(*a, **k)
