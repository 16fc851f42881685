"""Run the GPU tests, then time the Triton kernels beside their peers. Needs no installed losskit.

python benchmarks/gpu.py [--write] [--no-tests] [--host]

`--write` puts the tables into docs/gpu.md. `--host` times only the host's part of a small call,
and needs no GPU.
"""

import ctypes
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import torch
import triton
from pages import fill, table
from timing import Call, duration, machine, median_seconds
from torch.nn import functional
from triton.testing import do_bench

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "src"))
lt = import_module("losskit.torch")

TESTS = [
    "gpu",
    "gpu_programs",
    "gpu_verification",
    "torch_values",
    "torch_autograd",
    "linear_head",
    "distributed",
]
DEVICE, BF16 = "cuda", torch.bfloat16
ROWS, CLASSES = 8192, (32_000, 50_257, 128_256, 262_144)
WIDTH, HEAD_CLASSES, CHUNK_TOKENS = 4096, 128_256, 4096
ELEMENTS = (10**7, 10**8)
POINTWISE = ("mse_loss", "huber_loss", "binary_cross_entropy_with_logits")

Losses = dict[str, Callable[..., torch.Tensor] | None]


def installed(module: str, name: str) -> Callable[..., torch.Tensor] | None:
    try:
        return getattr(import_module(module), name)
    except ImportError:
        return None


def seconds(call: Call) -> float:
    return do_bench(call, warmup=25, rep=200, return_mode="median") / 1000


def timed(losses: Losses, leaves: list[torch.Tensor], target: torch.Tensor) -> dict[str, float]:
    torch.compiler.reset()
    times = {}
    for name, loss in losses.items():
        if loss is not None:
            # Some peers overwrite their input.
            own = [leaf.clone().requires_grad_() for leaf in leaves]
            try:
                times[name] = seconds(lambda f=loss, x=own: torch.autograd.grad(f(*x, target), x))
            except Exception as error:
                if name == "losskit":
                    raise
                print(f"{name} failed: {error!r}"[:300], file=sys.stderr)
            del own
            torch.cuda.empty_cache()
    return times


def row(case: str, losses: Losses, times: dict[str, float], *more: str) -> list[str]:
    cells = [duration(times[name]) if name in times else "-" for name in losses]
    lead = min(time for name, time in times.items() if name != "losskit") / times["losskit"]
    print(*(cells := [case, *cells, f"{lead:.2f}x", *more]), sep=" | ", flush=True)
    return cells


def with_pytorch(ours: Callable[..., torch.Tensor], theirs: Callable[..., torch.Tensor]) -> Losses:
    return {"losskit": ours, "eager": theirs, "compiled": torch.compile(theirs, dynamic=False)}


def bandwidths(x: torch.Tensor, arrays: int, time: float) -> list[str]:
    copying = seconds(partial(torch.empty_like(x).copy_, x))
    return [f"{x.nbytes * n / t / 1e9:,.0f}" for n, t in ((arrays, time), (2, copying))]


def cross_entropy_table() -> str:
    liger = installed("liger_kernel.transformers", "LigerCrossEntropyLoss")
    losses = with_pytorch(lt.cross_entropy, functional.cross_entropy)
    losses |= {
        "Liger": liger and liger(),
        "quack": installed("quack.cross_entropy", "cross_entropy"),
    }
    rows = []
    for classes in CLASSES:
        x = torch.randn(ROWS, classes, device=DEVICE, dtype=BF16)
        times = timed(losses, [x], torch.randint(classes, (ROWS,), device=DEVICE))
        rows.append(
            row(f"{ROWS:,} x {classes:,}", losses, times, *bandwidths(x, 2, times["losskit"]))
        )
    return table(["Cross-entropy, bfloat16", *losses, "Lead", "GB/s", "A copy's GB/s"], rows)


def head_table() -> str:
    def plain(x, weight, target):
        return functional.cross_entropy(functional.linear(x, weight).float(), target)

    def products(tokens: torch.Tensor) -> None:
        for chunk in tokens.split(CHUNK_TOKENS):
            logits = chunk @ weight.T
            logits @ weight, logits.T @ chunk

    liger = installed("liger_kernel.transformers", "LigerFusedLinearCrossEntropyLoss")
    losses = with_pytorch(lt.linear_cross_entropy, plain) | {
        "Liger": liger and (lambda x, weight, target: liger()(weight, x, target)),
        "cut-cross-entropy": installed("cut_cross_entropy", "linear_cross_entropy"),
    }
    x = torch.randn(ROWS, WIDTH, device=DEVICE, dtype=BF16)
    weight = torch.randn(HEAD_CLASSES, WIDTH, device=DEVICE, dtype=BF16) / WIDTH**0.5
    target, rows = torch.randint(HEAD_CLASSES, (ROWS,), device=DEVICE), []
    for case, ignored in (("All tokens", 0), ("Half ignored", ROWS // 2)):
        target[:ignored] = -100
        times, bare = timed(losses, [x, weight], target), seconds(partial(products, x[ignored:]))
        rows.append(row(case, losses, times, duration(bare), f"{times['losskit'] / bare:.2f}"))
    title = f"Linear head, {ROWS:,} x {WIDTH:,} x {HEAD_CLASSES:,}, bfloat16"
    return table([title, *losses, "Lead", "Products", "Over products"], rows)


def pointwise_table() -> str:
    rows = []
    for name in POINTWISE:
        losses = with_pytorch(getattr(lt, name), getattr(functional, name))
        for size in ELEMENTS:
            for dtype in (torch.float32, BF16):
                x = torch.randn(size, device=DEVICE, dtype=dtype)
                times, case = timed(losses, [x], torch.rand_like(x)), f"`{name}` {size:,} {dtype}"
                rows.append(row(case, losses, times, *bandwidths(x, 3, times["losskit"])))
    return table(["Pointwise", *losses, "Lead", "GB/s", "A copy's GB/s"], rows)


def host_table() -> str:
    """On CPU tensors, with all of Triton's launcher and a CUDA driver that does nothing."""
    sys.path.insert(0, str(ROOT / "tests"))
    x, labels = torch.randn(4, 10, requires_grad=True), torch.arange(4)

    class Nothing(torch.autograd.Function):
        @staticmethod
        def forward(_context, x):
            return x.new_empty(())

        @staticmethod
        def backward(_context, _upstream):
            return torch.empty_like(x)

    def step(loss: Callable[[], torch.Tensor]) -> None:
        x.grad = None
        loss().backward()

    ours = partial(lt.cross_entropy, x, labels)
    calls = {
        "Forward": ours,
        "Forward and backward": partial(step, ours),
        "The same for an autograd function that only allocates": partial(
            step, partial(Nothing.apply, x)
        ),
    }
    with import_module("fake_cuda").fake_cuda() as driver:
        step(ours)
        launches, rows = ctypes.c_long.in_dll(driver, "launches"), []
        for name, time in median_seconds(calls).items():
            launches.value = 0
            calls[name]()
            rows.append([name, duration(time), str(launches.value)])
    title = "Cross-entropy, 4 x 10"
    return f"{table([title, 'Host time', 'Triton launches'], rows)}\n\n{machine('torch', 'triton')}"


def run_tests() -> None:
    files = [f"tests/test_{name}.py" for name in TESTS]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--maxprocesses=12",
        "-k",
        "triton or test_gpu",
    ]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    if subprocess.run([*command, *files], cwd=ROOT, env=environment, check=False).returncode:
        sys.exit("The GPU tests failed, so nothing was timed.")


def main() -> None:
    if "--host" in sys.argv:
        print(host := host_table())
        fill("gpu.md", {"host": host})
        return
    if not torch.cuda.is_available():
        sys.exit("There is no CUDA device. `pytest` checks the kernels without one.")
    if "--no-tests" not in sys.argv:
        run_tests()
    torch.manual_seed(0)
    tables = "\n\n".join([cross_entropy_table(), head_table(), pointwise_table()])
    versions = f"PyTorch {torch.__version__} and Triton {triton.__version__}"
    print(status := f"Measured on {torch.cuda.get_device_name()}, with {versions}.")
    fill("gpu.md", {"status": status, "tables": tables})


if __name__ == "__main__":
    main()
