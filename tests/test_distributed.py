"""Two Gloo processes on loopback against the one-process result. This file is also their script."""

import copy
import math
import os
import re
import subprocess
import sys
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from backends import needs_triton, triton_for_cpu_tensors
from test_linear_head import OPTIONS, chunks_of, fused, inputs, results
from test_linear_head import whole as of_whole_logits
from torch import distributed, nn
from torch.autograd import grad
from torch.testing import assert_close
from torch_cases import ramp

import losskit.torch as lt
from losskit.torch import _context


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(51, 8, dtype=torch.float64)
        self.head = lt.LinearCrossEntropyLoss(8, 51, bias=True, shift=True, dtype=torch.float64)

    def forward(self, target, normalizer=None):
        return self.head(self.embedding(target.clamp(0)), target, normalizer=normalizer)


def data_parallel(wrap):
    torch.manual_seed(0)
    _, target = inputs((5, 7))
    all_ignored = torch.cat([target[:4], torch.full((1, 7), -100)])
    for batch, cut in ((target, 1), (target, 0), (all_ignored, 4)):
        alone, own = Model(), batch.tensor_split([cut])[distributed.get_rank()]
        together = wrap(copy.deepcopy(alone))
        loss, expected = together(own, lt.global_normalizer(own, shift=True)), alone(batch)
        loss.backward()
        expected.backward()
        distributed.all_reduce(loss := loss.detach())
        assert_close(loss / 2, expected)
        assert_close(
            [whole(p.grad) for p in together.parameters()], [p.grad for p in alone.parameters()]
        )


def check_ddp(_mesh):
    data_parallel(nn.parallel.DistributedDataParallel)


def check_fsdp(mesh):
    from torch.distributed.fsdp import fully_shard

    def wrap(model):
        fully_shard(model.head, mesh=mesh)
        return fully_shard(model, mesh=mesh)

    data_parallel(wrap)


def whole(tensor):
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def sharded(tensor, mesh, axis=0):
    from torch.distributed.tensor import Shard, distribute_tensor

    return distribute_tensor(tensor.detach(), mesh, [Shard(axis)]).requires_grad_()


def check_sharded_head(mesh):
    # An odd number of classes splits unevenly, and one class leaves a rank with none.
    for classes, reduction in ((51, "mean"), (51, "none"), (1, "sum")):
        layer, target = inputs(classes=classes)
        everything = OPTIONS | {"weight": ramp(classes).double()}
        for options in ({}, everything):
            options = options | {"reduction": reduction, "options": chunks_of(4)}
            bias = sharded(layer[2], mesh) if "weight" in options else layer[2]
            ours = results(fused, [layer[0], sharded(layer[1], mesh), bias], target, **options)
            assert_close([*map(whole, ours)], results(fused, layer, target, **options))


def check_sequence_parallel_bfloat16(mesh):
    layer, target = inputs((4, 6), classes=51, dtype=torch.bfloat16)
    ours = results(fused, [sharded(t, mesh) for t in layer], target, options=chunks_of(5))
    assert_close([*map(whole, ours)], results(fused, layer, target), rtol=0.02, atol=2e-4)


def check_sharded_statistics(mesh):
    (x, weight, _), target = inputs(classes=51)
    assert_close(*(lt.linear_token_stats(x, w, target) for w in (sharded(weight, mesh), weight)))


def check_sharded_logits(mesh):
    logits, target = torch.randn(3, 51, 7, generator=torch.manual_seed(0)).double(), inputs()[1]
    logits[0, target[0, 0].clamp(0), 0] = 60
    options = {"weight": ramp(51), "label_smoothing": 0.1, "z_loss": 0.01, "softcap": 3.0}
    for more in ({}, {"reduction": "none"}, options | {"sample_weight": ramp(7)}):
        found = []
        for x in (sharded(logits, mesh, 1), logits.clone().requires_grad_()):
            value = lt.cross_entropy(x, target, **more)
            found.append((value, whole(*grad(value, x, ramp(*value.shape).double()))))
        assert_close(*found, rtol=1e-10, atol=0)


def check_traffic(mesh):
    (x, weight, _), target = inputs(classes=501, ignored=0)
    with patch.object(distributed, "all_reduce", wraps=distributed.all_reduce) as all_reduce:
        lt.linear_cross_entropy(x, sharded(weight, mesh), target).backward()
    numbers = sum(call.args[0].numel() for call in all_reduce.call_args_list)
    # GPU ranks also agree on whether all of them have a kernel.
    assert numbers == target.numel() * (4 + 8) + (_context.backend_of(x) == "triton")


def check_ranks_with_no_kernel(mesh):
    # Where the kernels are Triton's, one rank without them is enough.
    keeps_kernel = distributed.get_rank() == 0 and _context.backend_of(torch.ones(1)) == "triton"
    with patch.object(_context, "backend_of", lambda _: "triton" if keeps_kernel else None):
        layer, target = inputs(classes=51)
        ours = results(fused, [layer[0], sharded(layer[1], mesh), layer[2]], target, softcap=3.0)
        assert_close([*map(whole, ours)], results(of_whole_logits, layer, target, softcap=3.0))
        check_sharded_statistics(mesh)


@torch.no_grad()
def check_learned_class_weights_see_every_class(mesh):
    (x, weight, _), target = inputs(classes=51)
    learned = ramp(51).double().requires_grad_()
    heads = sharded(weight, mesh), weight
    assert_close(*(lt.linear_cross_entropy(x, w, target, weight=learned) for w in heads))


def check_different_tokens_are_refused(mesh):
    (x, weight, _), target = inputs(seed=distributed.get_rank())
    with pytest.raises(ValueError, match="same tokens"):
        lt.linear_cross_entropy(x, sharded(weight, mesh), target)


CHECKS = [name for name in list(globals()) if name.startswith("check_")]


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.parametrize("kernels", ["numba", pytest.param("triton", marks=needs_triton)])
def test_two_processes(tmp_path, kernels):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen(
            [sys.executable, __file__, str(rank), str(tmp_path / "store"), kernels],
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]
    assert [rank.communicate(timeout=400)[0].split() for rank in ranks] == [CHECKS, CHECKS]


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_the_example():
    example = Path(__file__).parents[1] / "examples" / "vocabulary_parallel.py"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    meeting = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    printed = subprocess.check_output([*torchrun, *meeting, example], env=environment, text=True)
    losses = [*map(float, re.findall(r"loss ([\d.]+), with 25,129 classes", printed))]
    assert losses[0] == pytest.approx(math.log(50_257), abs=1e-3)
    assert losses[-1] < losses[0] / 2


if __name__ == "__main__":
    from torch.distributed.device_mesh import init_device_mesh

    store = distributed.FileStore(sys.argv[2], 2)
    distributed.init_process_group(
        "gloo", store=store, rank=int(sys.argv[1]), world_size=2, timeout=timedelta(minutes=2)
    )
    for name in CHECKS:
        with triton_for_cpu_tensors() if sys.argv[3] == "triton" else nullcontext():
            globals()[name](init_device_mesh("cpu", (2,)))
        print(name, flush=True)
    distributed.destroy_process_group()
