"""Generated tables to try the commands on."""

import csv
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from losskit.tables.dialect import Dialect
from losskit.tables.reading import read_table
from losskit.tables.table import Table

_Rows = Iterator[tuple[object, ...]]


def _quadrants(random: np.random.Generator) -> _Rows:
    yield "x", "y", "quadrant"
    for x, y in random.uniform(-1, 1, (800, 2)).round(3):
        yield x, y, f"{'upper' if y > 0 else 'lower'} {'right' if x > 0 else 'left'}"


def _xor(random: np.random.Generator) -> _Rows:
    yield "a", "b", "a xor b"
    for bits in random.integers(2, size=(600, 2)):
        yield *(bits + random.normal(0, 0.15, 2)).round(3), bits[0] ^ bits[1]


def _game_pieces(random: np.random.Generator) -> _Rows:
    """A colour sensor's counts. The further the piece, the more of the room's light they hold."""
    colours = {"Note": (0.56, 0.35, 0.09), "Coral": (0.29, 0.46, 0.25), "Algae": (0.15, 0.53, 0.32)}
    room = np.array([0.27, 0.47, 0.26])
    yield "red", "green", "blue", "proximity", "piece"
    for piece in random.choice(list(colours), 1200):
        nearness = random.uniform(0.15, 1)
        light = 4000 * nearness**2 * np.array(colours[piece]) + random.uniform(200, 900) * room
        counts = light * random.normal(1, 0.04, 3)
        yield *counts.astype(int), int(2047 * nearness**2 * random.uniform(0.85, 1)), piece


def _flywheel(random: np.random.Generator) -> _Rows:
    """The speed at which a shot scored. One entry in fifty is far off, as a slip would leave it."""
    yield "distance_m", "hood_deg", "rpm"
    for distance, hood in random.uniform((1.5, 35), (7, 70), (900, 2)).round(2):
        speed = np.sqrt(9.81 * (distance + 1.2) / np.sin(np.radians(2 * hood)))
        noise = 900 if random.random() < 0.02 else 35
        yield distance, hood, round(430 * speed + random.normal(0, noise))


# Each table's last column is its target.
EXAMPLES: dict[str, Callable[[np.random.Generator], _Rows]] = {
    "quadrants": _quadrants,
    "xor": _xor,
    "game-pieces": _game_pieces,
    "flywheel": _flywheel,
}


def example_table(name: str) -> Table:
    with TemporaryDirectory() as folder:
        with (path := Path(folder) / "example.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(EXAMPLES[name](np.random.default_rng(0)))
        table = read_table(path, Dialect())
    table.path = Path(f"the {name} example")
    table.notes.append(f"The {name} example is generated data.")
    return table
