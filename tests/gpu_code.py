"""Compile the kernels that real calls launch, for one GPU, and print what their code holds as JSON.

python tests/gpu_code.py 90 [the names of calls]

It needs no GPU, but must run without Triton's interpreter.
"""

import json
import re
import subprocess
import sys
import warnings
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import torch
import triton
from backends import triton_for_cpu_tensors
from torch_cases import PLAIN, WITH_OPTIONS, Case
from triton.backends.compiler import GPUTarget

import losskit as lk
import losskit.torch as lt
from losskit import ops
from losskit._call import Call
from losskit._definition.classwise import RowSpec
from losskit._rows.programs import token_statistics
from losskit.torch._definitions import CROSS_ENTROPY
from losskit.torch._gpu.classwise import run_rows


def step(case, dtype, shape, reduction="mean"):
    return lambda: case.ours(*case.inputs(dtype, shape), reduction).sum().backward()


def forward(case, dtype, *shapes):
    return lambda: [case.ours(*case.inputs(dtype, shape)) for shape in shapes]


def sharded(is_loss):
    logits, labels = torch.zeros(16, 25_129, dtype=torch.bfloat16), torch.zeros(16).long()
    call = Call(CROSS_ENTROPY, CROSS_ENTROPY.checked({"label_smoothing": 0.1}).options, "sum")
    bound = call.bind("loss", RowSpec(50_257)) if is_loss else token_statistics(None)
    targets = labels, labels.double(), None
    outputs = torch.zeros(10, 16).double(), logits if is_loss else None
    for phase in range(len(bound.program.sweeps) + 1):
        run_rows(bound, call, logits, targets, outputs, (25_129, 50_257, phase))


def head(*counts):
    weight = torch.zeros(32_000, 16, dtype=torch.bfloat16, requires_grad=True)
    for tokens in counts:
        x, labels = weight[:tokens], torch.zeros(tokens + 1).long()[1:]
        lt.linear_cross_entropy(x, weight, labels)
        lt.linear_token_stats(x, weight, labels)


@lk.custom_loss
def every_operation(prediction, target, *, scale=1.0):
    error = ops.clip(prediction - target, -9, 9) * scale
    smooth = ops.log1p(ops.exp(error)) + ops.tanh(error) + ops.expm1(error) + ops.log(target)
    return smooth + ops.sqrt(abs(error)) + error**target + ops.maximum(error, 0.1) ** 1.7


def custom(dtype):
    x = torch.ones(3000, dtype=dtype, requires_grad=True)
    every_operation(x, x.detach(), scale=2, weight=x.detach()).backward()


def divergence():
    x = torch.zeros(4, 128_256, dtype=torch.bfloat16, requires_grad=True)
    lk.kl_divergence(x, x.detach(), beta=0.5, temperature=2.0)


BF16, LABELLED = torch.bfloat16, PLAIN[0]
FOCAL = {gamma: Case("sigmoid_focal_loss", {"gamma": gamma}) for gamma in (2.0, 1.5)}
CALLS = {
    **{f"{case} bfloat16": forward(case, BF16, (64, 256)) for case in PLAIN[3:6]},
    "mse_loss float32 unreduced": step(PLAIN[1], torch.float32, (64, 256), "none"),
    "weights float16": step(WITH_OPTIONS[5], torch.float16, (64, 256)),
    **{f"focal {n}": forward(case, torch.float32, (64, 256)) for n, case in FOCAL.items()},
    "custom": lambda: custom(torch.float32),
    **{f"{n} classes": forward(LABELLED, BF16, (16, n)) for n in (1000, 32_000, 262_144)},
    "50257 classes": step(LABELLED, BF16, (16, 50_257)),
    "float32 classes": forward(LABELLED, torch.float32, (16, 50_257)),
    "smoothing": forward(Case("cross_entropy", {"label_smoothing": 0.1}), BF16, (16, 65_536)),
    "softcap": forward(Case("cross_entropy", {"softcap": 30.0}), BF16, (16, 65_536)),
    "every option": forward(WITH_OPTIONS[1], BF16, (16, 32_000)),
    "soft targets": forward(WITH_OPTIONS[2], torch.float32, (16, 1000)),
    "images": forward(LABELLED, torch.float16, (2, 21, 32, 32)),
    "sharded": lambda: sharded(True),
    "sharded statistics": lambda: sharded(False),
    "sizes of a pointwise loss": forward(PLAIN[1], BF16, (1,), (16,), (4096,), (100_001,)),
    "sizes of cross-entropy": forward(LABELLED, BF16, *[(n, 1000) for n in (99, 2, 16, 2048)]),
    "sizes of the head": lambda: head(16, 1, 7),
    "divergence": divergence,
    # Other branches, which only have to compile.
    "odd: one class": step(LABELLED, torch.float64, (2, 1)),
    "odd: one sample": lambda: lt.cross_entropy(torch.zeros(3), torch.tensor(1), softcap=1e9),
    "odd: float labels": lambda: lk.cross_entropy(torch.zeros(2, 3), torch.zeros(2)),
    "odd: custom": lambda: custom(torch.float64),
}


def count(pattern, instructions):
    return sum(bool(re.search(pattern, text)) for text in instructions)


@cache
def described(compiled):
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "kernel.cubin").write_bytes(compiled.asm["cubin"])
        tool = triton.knobs.nvidia.cuobjdump.path
        output = subprocess.check_output([tool, "-res-usage", "-sass", path], text=True)
    code = {int(at, 16): text for at, text in re.findall(r"/\*(\w{4,5})\*/\s+(.*?);", output)}
    jumps = [(re.search(r"BRA.*0x(\w+)", text), at) for at, text in code.items()]
    spans = [range(int(to[1], 16), at + 1) for to, at in jumps if to and int(to[1], 16) < at]
    loops = [[text for at, text in code.items() if at in span] for span in spans]
    reads = [loop for loop in loops if count("LDG", loop)]
    wide = r"LDG\S*\.128"
    return {
        "hash": compiled.hash,
        # What goes into the key of the disk cache, besides the GPU.
        "source": compiled.src.hash(),
        "registers": int(re.search(r"REG:(\d+)", output)[1]),
        # A kernel without loops is all one.
        "spills in loops": sum(count(r"\b(LDL|STL)", loop) for loop in reads or [code.values()]),
        "barriers in loops": sum(count(r"\b(BAR|SHFL)", loop) for loop in reads),
        "reads": len(reads),
        "instructions for a wide load": sum(len(it) / max(count(wide, it), 1) for it in reads),
        "float64": count(r"\bD(ADD|MUL|FMA)|\.F64", code.values()),
        "wide loads": count(wide, code.values()),
        "wide stores": count(r"STG\S*\.128", code.values()),
        "atomics": count(r"\b(ATOM|RED)\w?\.", code.values()),
    }


def main():
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda _device: 0,
            get_current_target=lambda: target,
        )
    )
    found = {name: [] for name in sys.argv[2:] or CALLS}

    def compile_only(kernel, programs, *arguments, **constants):
        compiled = kernel.warmup(*arguments, grid=(programs,), **constants, enable_fp_fusion=True)
        found[name].append(described(compiled))

    warnings.simplefilter("error", UserWarning)
    with triton_for_cpu_tensors(compile_only):
        for name in found:
            CALLS[name]()
    print(json.dumps(found))


if __name__ == "__main__":
    main()
