"""Tell a log, whose neighbouring rows are alike, from a table that is merely sorted.

A random split flatters when a held-out row can be placed beside its neighbours by its inputs, and
shares their target. So both must carry over from row to row, the inputs by more than the target
explains. All figures are on ranks, which spikes and units do not move.
"""

from collections.abc import Mapping

import numpy as np

from losskit._types import Array
from losskit.tables.encoding import Column
from losskit.tables.labels import Labels

_SAMPLE_ROWS, _NEAREST_NEIGHBOUR_ROWS, _NEAREST_NEIGHBOURS = 4000, 1200, 5
# A log may take turns among this many devices.
_MOST_INTERLEAVED = 16
# Real logs have an input whose autocorrelation is over 0.95. Ordinary tables that were collected in
# batches reach 0.83, or 0.66 once sorted by target. Its product with the target's autocorrelation
# reaches 0.42 in those, and 0.14 at `_LONG_LAG`, where a noisy drift loses little.
_STRONG, _STRONG_IF_SORTED, _STRONG_PRODUCT, _LASTING_PRODUCT = 0.9, 0.75, 0.5, 0.2
_WEAK, _LONG_LAG = 0.15, 30
_FEWEST_ROWS = 32
_TARGET_BINS = _GRID_LEVELS = 20


def log_evidence(
    inputs: Mapping[str, Column],
    target: Column,
    rows: Array,
    is_timed: bool = False,
    devices: int = _MOST_INTERLEAVED,
) -> str:
    """Why `rows`, in their order, are a log. Empty if they are not.

    Rows that a clock shows to be in the order of time need only be more alike than by chance.
    """
    if len(rows) < _FEWEST_ROWS:
        return ""
    sample = _Sample(target, rows)
    lags = range(1, min(sample.reach, devices) + 1)
    best_lag = max(lags, key=sample.of_target)
    if sample.of_target(best_lag) < sample.weak:
        return ""
    keys = [name for name, column in inputs.items() if _is_sorted(column[sample.rows(0)])]
    others = {name: column for name, column in inputs.items() if name not in keys}
    if not others:
        return ""
    has_trend = bool(keys) or sample.target_has_trend

    def most_alike(lag: int) -> tuple[float, str]:
        return max((sample.of_input(c, lag, has_trend), name) for name, c in others.items())

    def is_enough(alike: float) -> bool:
        if sample.target_is_sorted or not sample.weak <= alike < _STRONG:
            return alike >= _STRONG_IF_SORTED
        long_lag = min(sample.reach // 2, _LONG_LAG)
        lasting = max(most_alike(long_lag)[0], 0) * sample.of_target(long_lag)
        return (
            is_timed
            or alike * sample.of_target(1) >= _STRONG_PRODUCT
            or lasting >= _LASTING_PRODUCT
            or _depends_on_neighbours(list(others.values()), target, rows)
        )

    for lag in sorted({1, best_lag}):
        alike, name = most_alike(lag)
        if is_enough(alike) if lag == 1 else alike >= _STRONG:
            which = "neighbouring rows" if lag == 1 else f"rows {lag} apart"
            return (
                f"{which} are alike (autocorrelation {min(alike, 0.99):.2f} in {name!r}, and "
                f"{min(sample.of_target(lag), 0.99):.2f} in the target)"
            )
    return ""


def memory(target: Column, rows: Array) -> int:
    """About how many rows it takes for the target to become unrelated to its earlier values."""
    lag = 1
    while 4 * lag < len(rows):
        places = np.arange(0, len(rows) - lag, 1 + len(rows) // _SAMPLE_ROWS)
        if _autocorrelation(target[rows[places]], target[rows[places + lag]]) < _WEAK:
            break
        lag *= 2
    return lag


class _Sample:
    """Autocorrelations, measured from some rows that have `reach` others on either side."""

    def __init__(self, target: Column, rows: Array) -> None:
        self._target, self._order, random = target, rows, np.random.default_rng(0)
        self.reach = min(len(rows) // 12, 200)
        places = np.arange(self.reach, len(rows) - self.reach)
        if len(places) > _SAMPLE_ROWS:
            places = np.sort(random.choice(places, _SAMPLE_ROWS, replace=False))
        self._places = places
        # Less than this is of no account, or within chance.
        self.weak = max(_WEAK, 3 / len(places) ** 0.5)
        self.target_is_sorted = _is_sorted(target[rows])
        self.target_has_trend = self.target_is_sorted and not isinstance(target, Labels)
        truth = target[self.rows(0)]
        bins = truth.codes if isinstance(truth, Labels) else _ranks(truth) * _TARGET_BINS // 1
        self._by_target = np.lexsort((random.random(len(places)), bins))

    def rows(self, lag: int) -> Array:
        return self._order[self._places + lag]

    def of_target(self, lag: int) -> float:
        return _autocorrelation(self._target[self.rows(0)], self._target[self.rows(lag)])

    def of_input(self, column: Column, lag: int, has_trend: bool) -> float:
        """Beyond what a sorting by the target, or by another column, would give."""
        values = _values(column)
        scale = np.sort(values[self._order[:: 1 + len(self._order) // _SAMPLE_ROWS]])

        def ranks(shift: int) -> Array:
            found = values[self.rows(shift)]
            return (scale.searchsorted(found) + scale.searchsorted(found, "right")) / 2

        here, after, measured = ranks(0), ranks(lag), []
        if has_trend:
            # Sorting gives a trend to every related column. Second differences take it out.
            near = after + ranks(-lag) - 2 * here
            far = ranks(self.reach) + ranks(-self.reach) - 2 * here
            measured.append(_explained(near**2, far**2))
        if not self.target_has_trend:
            measured.append(_explained((after - here) ** 2, np.diff(here[self._by_target]) ** 2))
        alike = min(measured)
        return 0.0 if alike >= _WEAK and _is_swept(values[self._order]) else alike


def _values(column: Column) -> Array:
    return column.codes if isinstance(column, Labels) else column


def _ranks(values: Array) -> Array:
    """From 0 to 1, with ties and missing values at their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Array = (np.cumsum(counts) - counts / 2)[places] / values.size
    return ranks.reshape(values.shape)


def _autocorrelation(these: Column, later: Column) -> float:
    if isinstance(these, Labels) and isinstance(later, Labels):
        by_chance = 1 - these.counts() @ later.counts() / len(these) ** 2
        return _explained(these.codes != later.codes, by_chance)
    ranks = _ranks(np.stack([_values(these), _values(later)]))
    return _explained((ranks[0] - ranks[1]) ** 2, 2 * ranks.var())


def _explained(near: Array, far: Array | float) -> float:
    """By what fraction the differences between near rows are less than between far ones."""
    return float(1 - near.mean() / np.mean(far)) if np.any(far) else 0.0


def _is_sorted(column: Column) -> bool:
    steps = np.diff(_values(column))
    if isinstance(column, Labels):
        return bool(0 < np.count_nonzero(steps) < np.count_nonzero(column.counts()))
    return bool((steps > 0).any() != (steps < 0).any())


def _is_swept(values: Array) -> bool:
    """Whether a column steps through a few settings in turn, as in a designed experiment."""
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    levels = values[np.append(0, changes)]
    if len(levels) < 2 * (count := len(np.unique(levels))):
        return False
    in_turn = np.array_equal(levels[count:], levels[:-count])
    return in_turn or (count <= _GRID_LEVELS and np.gcd.reduce(changes) > 1)


def _depends_on_neighbours(inputs: list[Column], target: Column, rows: Array) -> bool:
    """Whether nearest-neighbour prediction loses half its skill without the rows close by."""
    rows = rows[:: 1 + len(rows) // _NEAREST_NEIGHBOUR_ROWS]
    points = np.column_stack([_ranks(_values(column)[rows]) for column in inputs]).astype("f4")
    distances = (points**2).sum(axis=1) - 2 * points @ points.T
    truth = target.codes[rows] if isinstance(target, Labels) else _ranks(target[rows])

    def skill(window: int) -> float:
        for row in range(len(rows)):
            distances[row, max(row - window, 0) : row + window + 1] = np.inf
        nearest = np.argpartition(distances, _NEAREST_NEIGHBOURS)[:, :_NEAREST_NEIGHBOURS]
        found, own = truth[nearest].ravel(), truth.repeat(_NEAREST_NEIGHBOURS)
        if isinstance(target, Labels):
            return _autocorrelation(Labels(target.names, own), Labels(target.names, found))
        return _autocorrelation(own, found)

    with_neighbours = skill(0)
    return with_neighbours > 0.05 and skill(len(rows) // 20) < with_neighbours / 2
