"""Time value and gradient inside `jax.jit`, beside optax. It takes about a minute and a half.

python benchmarks/jax_losses.py [--write | REGEX]

`--write` rewrites the table of docs/jax.md. REGEX keeps only matching rows.
"""

import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from pages import fill, table
from timing import Call, duration, machine, median_seconds

import losskit as lk

Loss = Callable[[jax.Array, jax.Array], jax.Array]


def mean_of(losses: Loss) -> Loss:
    return lambda x, t: losses(x, t).mean()


def padded(x: jax.Array, labels: jax.Array) -> jax.Array:
    losses = optax.softmax_cross_entropy_with_integer_labels(x, labels)
    return jnp.where(labels != 0, losses, 0).sum() / (labels != 0).sum()


def divergence(x: jax.Array, teacher: jax.Array) -> jax.Array:
    logs = jax.nn.log_softmax(x), jax.nn.log_softmax(teacher)
    return optax.losses.kl_divergence_with_log_targets(*logs).mean()


class Race(NamedTuple):
    name: str
    ours: Loss
    theirs: Loss
    # "numbers", "binary", "labels" or "distributions".
    targets: str
    shapes: list[tuple[int, ...]]


SIZES = [(8,), (500,), (10**4,), (10**6,), (16 * 10**6,)]
SHAPES = [(32, 10), (256, 100), (10**5, 10), (4096, 1000), (256, 50_257)]
LABELLED = mean_of(optax.softmax_cross_entropy_with_integer_labels)
RACES = [
    Race("`mse`", lk.mse, mean_of(optax.squared_error), "numbers", SIZES),
    Race("`huber`", lk.huber, mean_of(optax.huber_loss), "numbers", SIZES[::3]),
    Race(
        "`binary_cross_entropy_with_logits`",
        lk.binary_cross_entropy_with_logits,
        mean_of(optax.sigmoid_binary_cross_entropy),
        "binary",
        SIZES,
    ),
    Race(
        "`focal_loss_with_logits`",
        lk.focal_loss_with_logits,
        mean_of(optax.sigmoid_focal_loss),
        "binary",
        SIZES[::3],
    ),
    Race("`log_cosh`", lk.log_cosh, mean_of(optax.log_cosh), "numbers", SIZES[::3]),
    Race("`kl_divergence`", lk.kl_divergence, divergence, "numbers", SHAPES[::3]),
    Race("`cross_entropy`", lk.cross_entropy, LABELLED, "labels", [(4, 3), *SHAPES]),
    Race(
        "`cross_entropy`, soft targets",
        lk.cross_entropy,
        mean_of(optax.softmax_cross_entropy),
        "distributions",
        SHAPES[::3],
    ),
    Race(
        "`cross_entropy`, `ignore_index`",
        lambda x, t: lk.cross_entropy(x, t, ignore_index=0),
        padded,
        "labels",
        SHAPES[::3],
    ),
    Race(
        "`cross_entropy` under `vmap`",
        mean_of(jax.vmap(lk.cross_entropy)),
        LABELLED,
        "labels",
        SHAPES[::3],
    ),
]


def generated(targets: str, shape: tuple[int, ...]) -> tuple[jax.Array, jax.Array]:
    random = np.random.default_rng(0)
    x, t = (random.standard_normal(shape, np.float32) for _ in "xt")
    if targets == "labels":
        return jnp.asarray(3 * x), jnp.asarray(random.integers(shape[-1], size=shape[:-1]))
    convert: Any = {"binary": lambda t: np.float32(t > 0), "distributions": lk.softmax}
    return jnp.asarray(3 * x), jnp.asarray(convert.get(targets, np.asarray)(t))


def contenders(race: Race, shape: tuple[int, ...]) -> dict[str, Call]:
    """Compiled calls that have been checked to agree."""
    arrays = generated(race.targets, shape)
    ours, theirs = (jax.jit(jax.value_and_grad(loss)) for loss in (race.ours, race.theirs))
    for result, expected in zip(ours(*arrays), theirs(*arrays), strict=True):
        assert abs(result - expected).max() < 1e-3 * abs(expected).max(), (race.name, shape)
    return {
        "losskit": lambda: ours(*arrays)[1].block_until_ready(),
        "optax": lambda: theirs(*arrays)[1].block_until_ready(),
    }


def main() -> None:
    wanted, rows = re.compile("".join(word for word in sys.argv[1:] if word != "--write")), []
    for race in RACES:
        for shape in race.shapes:
            name = f"{race.name}, {' x '.join(f'{length:,}' for length in shape)}"
            if wanted.search(name):
                ours, theirs = median_seconds(contenders(race, shape)).values()
                rows.append([name, duration(ours), duration(theirs), f"**{theirs / ours:.2f}x**"])
                print(*rows[-1], sep=" | ", flush=True)
    if not wanted.pattern:
        speed = table(["Work", "losskit", "optax", "Speed-up"], rows)
        fill("jax.md", {"speed": speed, "machine": machine("numba", "jax", "optax")})


if __name__ == "__main__":
    main()
