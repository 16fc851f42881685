"""Time users' own losses beside the same formulas compiled, and `grad_and_hessian`.

python benchmarks/custom_losses.py [--write | REGEX]

`--write` rewrites the tables of docs/custom-losses.md. It takes about three minutes.
"""

import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from pages import fill, table
from sklearn._loss import loss as sklearn_losses
from timing import Call, duration, machine, median_seconds

import losskit as lk
from losskit import ops

WANTED = re.compile("".join(word for word in sys.argv[1:] if word != "--write"))
SIZES = 10**5, 10**6, 16 * 10**6
_SHARED = "where", "exp", "log1p", "sqrt"
TORCH = SimpleNamespace(**{name: getattr(torch, name) for name in (*_SHARED, "sigmoid")})
TORCH.softplus = torch.nn.functional.softplus
JAX = SimpleNamespace(**{name: getattr(jnp, name) for name in _SHARED})
JAX.sigmoid, JAX.softplus = jax.nn.sigmoid, jax.nn.softplus


def shortfall(xp: Any, x: Any, t: Any) -> Any:
    return xp.where(x < t, 4.0, 1.0) * (x - t) ** 2


def charbonnier(xp: Any, x: Any, t: Any) -> Any:
    return xp.sqrt((x - t) ** 2 + 1e-3)


def cauchy(xp: Any, x: Any, t: Any) -> Any:
    return xp.log1p((x - t) ** 2 / 2)


def linex(xp: Any, x: Any, t: Any) -> Any:
    return xp.exp(0.5 * (x - t)) - 0.5 * (x - t) - 1


def asymmetric_focal(xp: Any, x: Any, t: Any) -> Any:
    return t * xp.softplus(-x) + (1 - t) * xp.sigmoid(x) ** 4 * xp.softplus(x)


FORMULAS = shortfall, charbonnier, cauchy, linex, asymmetric_focal


def contenders(formula: Any, size: int) -> dict[str, Call]:
    random = np.random.default_rng(0)
    x, t = 3 * random.standard_normal(size, np.float32), random.standard_normal(size, np.float32)
    t = (t > 0).astype(t.dtype) if formula is asymmetric_focal else t
    tensors = torch.from_numpy(x).requires_grad_(), torch.from_numpy(t)
    arrays = jnp.asarray(x), jnp.asarray(t)
    torch.compiler.reset()
    compiled = torch.compile(lambda x, t: formula(TORCH, x, t).mean(), dynamic=False)
    jitted = jax.jit(jax.value_and_grad(lambda x, t: formula(JAX, x, t).mean()))
    ours = lk.custom_loss(lambda x, t: formula(ops, x, t))
    calls: dict[str, Any] = {
        "losskit": partial(ours.value_and_grad, x, t),
        "torch.compile": lambda: torch.autograd.grad(compiled(*tensors), tensors[0]),
        "jax.jit": lambda: jax.block_until_ready(jitted(*arrays)),
    }
    gradient = calls["losskit"]()[1]
    for call in calls.values():
        assert np.abs(np.asarray(call()[-1]) - gradient).max() < 1e-3 * np.abs(gradient).max()
    return calls


def custom_table() -> str:
    rows, leads = [], []
    for formula in FORMULAS:
        for size in SIZES:
            if WANTED.search(name := f"`{formula.__name__}` {size:,}"):
                ours, *peers = median_seconds(contenders(formula, size)).values()
                leads.append(min(peers) / ours)
                rows.append([name, *map(duration, (ours, *peers)), f"**{leads[-1]:.1f}x**"])
                print(*rows[-1], sep=" | ", flush=True)
    rows.append(
        ["Geometric mean", "", "", "", f"**{statistics.geometric_mean(leads or [1]):.1f}x**"]
    )
    print(*rows[-1])
    return table(["Formula, elements", "losskit", "torch.compile", "jax.jit", "Lead"], rows)


def hessian_rows() -> Iterator[list[str]]:
    random, threads = np.random.default_rng(0), len(os.sched_getaffinity(0))
    peers = [
        ("mse", sklearn_losses.HalfSquaredError(), ()),
        ("binary_cross_entropy_with_logits", sklearn_losses.HalfBinomialLoss(), ()),
        ("poisson_loss", sklearn_losses.HalfPoissonLoss(), ()),
        ("cross_entropy", sklearn_losses.HalfMultinomialLoss(n_classes=10), (10,)),
    ]
    for name, peer, classes in peers:
        for dtype in ("float32", "float64"):
            shape = 10**6 // math.prod(classes), *classes
            if not WANTED.search(title := f"`{name}` {dtype}"):
                continue
            x = random.standard_normal(shape, dtype)
            t = random.integers(classes[0] if classes else 2, size=len(x)).astype(dtype)
            ours = partial(getattr(lk, name).grad_and_hessian, x, t)
            theirs = partial(peer.gradient_hessian, t, x, n_threads=threads)
            for found, expected in zip(ours(), theirs(), strict=True):
                np.testing.assert_allclose(found / (2 if name == "mse" else 1), expected, atol=1e-4)
            times = median_seconds({"losskit": ours, "scikit-learn": theirs})
            lead = times["scikit-learn"] / times["losskit"]
            print(*(row := [title, *map(duration, times.values()), f"**{lead:.1f}x**"]), sep=" | ")
            yield row


def first_call_seconds() -> float:
    """With nothing in the cache. It includes the import of Numba."""
    script = (
        "from time import perf_counter as now; import losskit as lk, numpy as np;"
        "loss = lk.custom_loss(lambda x, t: lk.ops.log1p((x - t) ** 2 / 2));"
        "x = np.zeros(100_000, 'f4'); start = now(); loss.value_and_grad(x, x);"
        "print(now() - start)"
    )
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        return float(subprocess.check_output([sys.executable, "-c", script], env=environment))


def main() -> None:
    sections = {
        "custom": custom_table(),
        "hessian": table(["A million elements", "losskit", "scikit-learn", "Lead"], hessian_rows()),
        "first-call": f"The first call ever of `cauchy` takes {duration(first_call_seconds())}.",
        "machine": machine("numba", "torch", "jax", "scikit-learn"),
    }
    print(sections["first-call"])
    if not WANTED.pattern:
        fill("custom-losses.md", sections)


if __name__ == "__main__":
    main()
