"""Time the network beside its peers, and the command as a whole, and write docs/benchmarks.md."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import duckdb
import jax
import numpy as np
import optax
import torch
from pages import fill, table
from scipy.signal import lfilter
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from timing import Call, duration, machine, median_seconds

import losskit.sklearn
from losskit import nn

BATCH, EPOCHS = 32, 5
PIXELS, DIGITS = (array[: 56 * BATCH] for array in load_digits(return_X_y=True))
PIXELS = (PIXELS / 16).astype(np.float32)


def with_losskit(start: nn.Network) -> Call:
    settings = nn.Settings(epochs=EPOCHS, batch_size=BATCH, shuffle=False)
    return lambda: nn.train(start.copy(), PIXELS, DIGITS, settings).loss[-1]


def with_estimator(kind: type, start: nn.Network) -> Call:
    options = {"batch_size": BATCH, "alpha": 0, "shuffle": False, "warm_start": True}
    model = kind(start.sizes[1:-1], max_iter=EPOCHS, n_iter_no_change=10**9, **options)
    model.fit(PIXELS, DIGITS)

    def run() -> float:
        pairs = zip(model.coefs_ + model.intercepts_, start.weights + start.biases, strict=True)
        for own, initial in pairs:
            own[...] = initial
        return model.fit(PIXELS, DIGITS).loss_

    return run


def with_torch(start: nn.Network) -> Call:
    batches = list(zip(*(torch.from_numpy(a).split(BATCH) for a in (PIXELS, DIGITS)), strict=True))

    def run() -> float:
        weights, biases = (
            [torch.tensor(array, requires_grad=True) for array in arrays]
            for arrays in (start.weights, start.biases)
        )
        optimizer = torch.optim.Adam(weights + biases, fused=True)
        for _ in range(EPOCHS):
            total = 0.0
            for values, labels in batches:
                for matrix, bias in zip(weights[:-1], biases[:-1], strict=True):
                    values = torch.addmm(bias, values, matrix).relu()
                logits = torch.addmm(biases[-1], values, weights[-1])
                loss = torch.nn.functional.cross_entropy(logits, labels)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                total += loss.item()
        return total / len(batches)

    return run


def with_jax(start: nn.Network) -> Call:
    optimizer = optax.adam(0.001)
    batches = jax.device_put((PIXELS.reshape(-1, BATCH, 64), DIGITS.reshape(-1, BATCH)))
    initial = jax.device_put(list(zip(start.weights, start.biases, strict=True)))

    def loss_of(layers, values, labels):
        for matrix, bias in layers[:-1]:
            values = jax.nn.relu(values @ matrix + bias)
        logits = values @ layers[-1][0] + layers[-1][1]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def step(carried, batch):
        layers, state = carried
        loss, gradient = jax.value_and_grad(loss_of)(layers, *batch)
        updates, state = optimizer.update(gradient, state)
        return (optax.apply_updates(layers, updates), state), loss

    @jax.jit
    def train(layers, batches):
        def epoch(carried, _):
            return jax.lax.scan(step, carried, batches)

        return jax.lax.scan(epoch, (layers, optimizer.init(layers)), length=EPOCHS)[1][-1].mean()

    return lambda: float(train(initial, batches))


def network_row(hidden: list[int]) -> list[str]:
    start = nn.Network([64, *hidden, 10])
    calls = {
        "losskit.nn": with_losskit(start),
        "losskit.sklearn": with_estimator(losskit.sklearn.MLPClassifier, start),
        "scikit-learn": with_estimator(MLPClassifier, start),
        "PyTorch": with_torch(start),
        "JAX": with_jax(start),
    }
    losses = [call() for call in calls.values()]
    # Rounding differences grow over hundreds of steps, most of all in wide layers.
    np.testing.assert_allclose(losses, losses[0], rtol=0.01, atol=0.01)
    ours, estimator, *peers = (seconds / EPOCHS for seconds in median_seconds(calls).values())
    cells = [f"{duration(seconds)}, **{seconds / ours:.1f}x**" for seconds in peers]
    return ["-".join(map(str, start.sizes)), duration(ours), duration(estimator), *cells]


def write_table(path: Path, rows: int, memory: float = 0.0) -> None:
    """With `memory` near 1, each reading is close to the one before, as in a log."""
    random = np.random.default_rng(0)
    steps = random.standard_normal((10, rows))
    numbers = lfilter([(1 - memory**2) ** 0.5], [1, -memory], steps).round(4)
    scores = np.stack([numbers[0] * numbers[1], numbers[2], np.abs(numbers[3]) - 1])
    columns = {f"x{n}": column for n, column in enumerate(numbers)}
    columns["site"] = random.choice(["north", "south", "east"], rows)
    columns["y"] = np.array(["Note", "Coral", "Algae"])[
        (3 * scores + random.gumbel(size=scores.shape)).argmax(0)
    ]
    duckdb.register("generated", columns)
    duckdb.table("generated").write_csv(str(path))


def command_rows(folder: Path) -> list[list[str]]:
    # A child's peak memory starts at its parent's, so a small process stands between them.
    meter = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )

    def row(label: str, *arguments: object) -> list[str]:
        command = [
            sys.executable,
            "-c",
            meter,
            sys.executable,
            "-m",
            "losskit",
            *map(str, arguments),
        ]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
        seconds, kibibytes = map(float, subprocess.check_output(command, env=environment).split())
        return [label, duration(seconds), f"{kibibytes / 1024:,.0f} MiB"]

    data, model = folder / "table.csv", folder / "model"
    train = "train", data, "--target", "y", "-o", model
    write_table(data, 4000)
    rows = [row("`--help`", "--help"), row("`train`, 4,000 rows, first run ever", *train)]
    for count, memory, label in (
        (3000, 0, "3,000 rows, cross-validated"),
        (4000, 0.99, "a log of 4,000 rows, cross-validated"),
        (1_000_000, 0.99, "a log of 1,000,000 rows, cross-validated"),
    ):
        write_table(data, count, memory)
        rows.append(row(f"`train`, {label}", *train))
    for count in (4000, 100_000, 1_000_000):
        write_table(data, count)
        rows.append(row(f"`train`, {count:,} rows", *train))
    return [
        *rows,
        row("`predict`, 1,000,000 rows", "predict", model, data, "-o", folder / "out.csv"),
    ]


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    header = ["Layers", "`losskit.nn`", "`losskit.sklearn`", "scikit-learn", "PyTorch", "JAX"]
    sections = {"training": table(header, map(network_row, ([64], [100, 30], [512], [512, 512])))}
    with tempfile.TemporaryDirectory() as folder:
        sections["commands"] = table(["Command", "Time", "Peak memory"], command_rows(Path(folder)))
    sections["training-machine"] = machine(
        "numba", "scipy", "duckdb", "scikit-learn", "torch", "jax"
    )
    fill("benchmarks.md", sections)
    print(*sections.values(), sep="\n\n")


if __name__ == "__main__":
    main()
