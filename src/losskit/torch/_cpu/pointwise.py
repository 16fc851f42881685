"""The pointwise losses on CPU tensors."""

from typing import Any

from losskit._call import Call
from losskit._cpu import launch
from losskit.torch._cpu.kernel import CpuKernel
from losskit.torch._cpu.teams import team_for
from losskit.torch._layout import Layout
from losskit.torch._tensors import Tensors


class PointwiseKernel(CpuKernel):
    def __init__(self, call: Call, tensors: Tensors) -> None:
        super().__init__(call, tensors, Layout(call, tensors))

    def _prepare(self, arrays: tuple[Any, ...]) -> launch.Run:
        return launch.prepare_pointwise(self._program, self._precision, arrays, team_for)
