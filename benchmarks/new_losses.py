"""Time the losses for quantiles, counts, margins and distillation beside their peers.

python benchmarks/new_losses.py [--write | REGEX]

`--write` rewrites their table in docs/benchmarks.md. REGEX keeps only matching rows.
"""

import re
import statistics
import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import class_loss_peers
import numpy as np
import pointwise_loss_peers as pointwise
from loss_peers import PEERS, checked_calls
from pages import fill, table
from timing import duration, median_seconds

import losskit as lk

Shape = tuple[int, ...]


class Case(NamedTuple):
    loss: str
    options: dict[str, float]
    # Generates the target.
    target: Callable[[np.random.Generator, Shape], np.ndarray]
    # Each takes the prediction, the target and the options, and gives the mean.
    in_torch: Callable[..., Any]
    in_jax: Callable[..., Any]
    shapes: tuple[Shape, ...] = ((10**5,), (10**6,), (10**7,))


def numbers(random: np.random.Generator, shape: Shape) -> np.ndarray:
    return random.standard_normal(shape, np.float32)


def counts(random: np.random.Generator, shape: Shape) -> np.ndarray:
    return random.poisson(2, shape).astype(np.float32)


def yes_or_no(random: np.random.Generator, shape: Shape) -> np.ndarray:
    return random.integers(2, size=shape).astype(np.float32)


CASES = [
    Case(
        "quantile_loss",
        {"quantile": 0.9},
        numbers,
        pointwise.torch_quantile,
        pointwise.jax_quantile,
    ),
    Case("log_cosh", {}, numbers, pointwise.torch_log_cosh, pointwise.jax_log_cosh),
    Case("poisson_loss", {}, counts, pointwise.torch_poisson, pointwise.jax_poisson),
    Case("tweedie_loss", {"power": 1.3}, counts, pointwise.torch_tweedie, pointwise.jax_tweedie),
    Case("hinge_loss", {}, yes_or_no, pointwise.torch_hinge, pointwise.jax_hinge),
    *(Case(*fields) for fields in class_loss_peers.CASES),
]


def race(name: str, case: Case, shape: Shape) -> dict[str, float]:
    random = np.random.default_rng(0)
    arrays = 3 * numbers(random, shape), case.target(random, shape)
    ours = partial(getattr(lk, case.loss).value_and_grad, *arrays, **case.options)
    peers = (partial(loss, **case.options) for loss in (case.in_torch, case.in_jax))
    calls = checked_calls(name, ours, *peers, arrays)
    # A peer that takes twice as long as another cannot win, and would take most of the time.
    trials = {peer: min(timeit.repeat(calls[peer], number=1, repeat=3)) for peer in PEERS}
    close = [peer for peer in PEERS if trials[peer] < 2 * min(trials.values())]
    return median_seconds({who: calls[who] for who in ("losskit", *close)})


def main() -> None:
    wanted = re.compile("".join(word for word in sys.argv[1:] if word != "--write"))
    rows, speedups = [], []
    for case in CASES:
        for shape in case.shapes:
            options = "".join(f", `{name}={value}`" for name, value in case.options.items())
            name = f"`{case.loss}` {' x '.join(f'{length:,}' for length in shape)}{options}"
            if wanted.search(name):
                times = race(name, case, shape)
                ours, peer = times.pop("losskit"), min(times, key=times.__getitem__)
                speedups.append(times[peer] / ours)
                columns = duration(ours), peer, duration(times[peer]), f"**{speedups[-1]:.1f}x**"
                rows.append([name, *columns])
                print(*rows[-1], sep=" | ", flush=True)
    mean = f"**{statistics.geometric_mean(speedups):.1f}x**"
    print("Geometric mean", mean)
    if not wanted.pattern:
        rows.append(["Geometric mean", "", "", "", mean])
        header = ["Work", "losskit", "Fastest peer", "Its time", "Speed-up"]
        fill("benchmarks.md", {"new-losses": table(header, rows)})


if __name__ == "__main__":
    main()
