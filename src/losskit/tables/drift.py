"""Find inputs that only drift with time, such as a match clock or an odometer.

A network uses one to learn when each outcome happened, which is of no use in the next log. But
the distance in a table sorted by distance also only rises. What tells them apart is whether the
table is a log, and whether the target follows a curve of the column.
"""

import re

import numpy as np

from losskit._types import Array
from losskit.tables.encoding import Column
from losskit.tables.labels import Labels
from losskit.tables.names import has_word

ROW_NUMBER, DRIFT = "a row number", "it only drifts with time"

_CLOCK_WORDS = re.compile("time|clock|uptime|elapsed|millis|epoch|date|datetime")
_COUNTER_WORDS = re.compile("odometer|odo|counter|seq|sequence|frame|tick|sample|row")
# With fewer changes, a column is a setting or a mode.
_FEWEST_STEPS = 12
# The share of its steps in which a column may start again, as in the next match. Without a name
# to go by, many restarts are more likely an angle that wraps.
_NAMED_RESTARTS, _UNNAMED_RESTARTS = 0.05, 0.002
# The share of all its movement that takes a noisy column forward.
_PROGRESS = 0.9
# Correlations between neighbouring rows.
_WANDERING, _INDEPENDENT = 0.7, 0.25
# A curve counts if its F statistic is above the first, or it leaves only the second of the error.
_SIGNIFICANT, _UNEXPLAINED = 5.0, 0.03
# These bound the time that the regressions take.
_MOST_ROWS, _MOST_OTHERS, _MOST_CLASSES = 4000, 30, 10


def drifting(
    inputs: dict[int, Array], names: list[str], truth: Column, has_timestamp: bool, files: int
) -> dict[int, str]:
    """Those of the numeric `inputs` that drift, by column, each with the reason."""
    restarts = {n: _restart_share(numbers, files) for n, numbers in inputs.items()}
    clocks = {n for n in inputs if has_word(names[n], _CLOCK_WORDS)}
    named = clocks | {n for n in inputs if has_word(names[n], _COUNTER_WORDS)}
    steady = [
        n
        for n, numbers in inputs.items()
        if restarts[n] <= (_NAMED_RESTARTS if n in named else _UNNAMED_RESTARTS)
        or _moves_one_way(numbers)
    ]
    if not steady:
        return {}
    rows = _sample(len(truth))
    others = {n: _standardised(inputs[n][rows]) for n in inputs if n not in steady}
    # The inner loop of a sweep is alike from row to row too, but it moves one way.
    sensors = [numbers for n, numbers in others.items() if restarts[n] > 0.2]
    has_timestamp |= not clocks.isdisjoint(steady)
    outcomes, is_sorted = _outcomes(truth[rows]), _is_sorted(truth)

    reasons = {}
    for n in steady:
        known = np.flatnonzero(~np.isnan(inputs[n]))
        position = _standardised(np.interp(rows, known, inputs[n][known]))
        sensors_wander = bool(sensors) and _wander(np.column_stack(sensors), position)
        is_log = has_timestamp or sensors_wander
        is_row_number = _counts_rows(inputs[n])
        if not (is_log or is_row_number or n in named):
            continue
        matters = _follows(outcomes, position, [*others.values()])
        if n in clocks:
            # A duration is an input like any other: it starts again in each trial, or is uneven.
            is_duration = not _moves_one_way(inputs[n]) or not _ticks(inputs[n])
            is_real = matters and is_duration and not sensors_wander and not is_sorted
        elif is_row_number or n in named:
            # In a table sorted by its target, a counter gives the answer away.
            is_real = matters and not is_log and not is_sorted
        else:
            is_real = matters or (is_sorted and not sensors_wander)
        if not is_real:
            reasons[n] = ROW_NUMBER if is_row_number else DRIFT
    return reasons


def _restart_share(numbers: Array, files: int) -> float:
    """The share of a column's changes that go against its usual direction, but one a file."""
    present = numbers[~np.isnan(numbers)]
    rises, falls = int((present[1:] > present[:-1]).sum()), int((present[1:] < present[:-1]).sum())
    restarts = max(min(rises, falls) - (files - 1), 0)
    return restarts / (rises + falls) if rises + falls >= _FEWEST_STEPS else 0.5


def _moves_one_way(numbers: Array) -> bool:
    """Some noise is allowed, as from wheels that roll back a little."""
    steps = np.diff(_standardised(numbers[~np.isnan(numbers)]))
    return int(np.count_nonzero(steps)) >= _FEWEST_STEPS and bool(
        abs(steps.sum()) > _PROGRESS * np.abs(steps).sum()
    )


def _ticks(numbers: Array) -> bool:
    steps = np.abs(np.diff(_standardised(numbers[~np.isnan(numbers)])))
    low, high = np.quantile(steps[steps > 0], [0.25, 0.75])
    return bool(high < 2.5 * low)


def _counts_rows(numbers: Array) -> bool:
    """Rows may have been deleted, or left out."""
    steps = np.diff(numbers)
    return bool(np.mean(np.abs(steps) == 1) > 0.9 and np.all(numbers % 1 == 0))


def _is_sorted(truth: Column) -> bool:
    if isinstance(truth, Labels):
        return int(np.count_nonzero(np.diff(truth.codes))) < len(truth.names)
    return bool(np.all(truth[1:] >= truth[:-1]) or np.all(truth[1:] <= truth[:-1]))


def _sample(rows: int) -> Array:
    """Stretches from all over the table, since neighbouring rows are compared."""
    if rows <= _MOST_ROWS:
        return np.arange(rows)
    length = _MOST_ROWS // 40
    return (np.linspace(0, rows - length, 40).astype(int)[:, None] + np.arange(length)).ravel()


def _standardised(numbers: Array) -> Array:
    present = ~np.isnan(numbers)
    result = np.zeros(len(numbers))
    if present.any():
        # Dividing first keeps the squares in range.
        scaled = numbers[present] / (np.abs(numbers[present]).max() or 1)
        result[present] = (scaled - scaled.mean()) / (scaled.std() or 1)
    return result


def _outcomes(truth: Column) -> Array:
    if isinstance(truth, Labels):
        commonest = np.argsort(-truth.counts())[:_MOST_CLASSES]
        return (truth.codes[:, None] == commonest).astype(float)
    return _standardised(truth)[:, None]


def _residuals(values: Array, terms: Array) -> Array:
    # The normal equations by einsum: on a busy machine, lstsq's BLAS threads can take a second.
    gram = np.einsum("ri,rj->ij", terms, terms) + 1e-8 * np.eye(terms.shape[1])
    weights = np.linalg.solve(gram, np.einsum("ri,rk->ik", terms, values))
    residuals: Array = values - np.einsum("ri,ik->rk", terms, weights)
    return residuals


def _curve(position: Array) -> list[Array]:
    """A cubic, and a term for what falls off steeply, as light does with distance."""
    near = 1 / (position - position.min() + 0.3)
    return [position, position**2, position**3, near]


def _likeness(first: Array, second: Array) -> Array:
    """Each column's correlation between two sets of rows. Mere rounding error has none."""
    likeness: Array = 2 * (first * second).sum(0) / ((first**2 + second**2).sum(0) + 1e-9)
    return likeness


def _wander(sensors: Array, position: Array) -> bool:
    """Whether a sensor is alike in neighbouring rows, for another cause than the column.

    Rows that tie in the column say nothing: sorting leaves them in their earlier order.
    """
    steps = np.flatnonzero(np.diff(position))
    rest = _residuals(sensors, np.column_stack([np.ones(len(position)), *_curve(position)]))
    is_live = 4 * np.count_nonzero(sensors[steps] != sensors[steps + 1], axis=0) > len(steps)
    # A few pairs of rows can be alike by chance.
    enough = _WANDERING + 0.8 / np.sqrt(len(steps) + 1)
    return bool(np.any(is_live & (_likeness(rest[steps], rest[steps + 1]) > enough)))


def _follows(outcomes: Array, position: Array, others: list[Array]) -> bool:
    """Whether a curve of the column explains what the other inputs leave of the target.

    A target that wanders fits any such curve somewhat, so what remains must be plain noise, or
    next to nothing.
    """
    others = sorted(others, key=lambda numbers: -np.abs((numbers * outcomes.T).sum(1)).max())
    others = others[: min(_MOST_OTHERS, len(outcomes) // 10)]
    base = [np.ones(len(position)), *others]
    added = [*_curve(position), *(numbers * position for numbers in others[:3])]
    before = _residuals(outcomes, np.column_stack(base))
    after = _residuals(outcomes, np.column_stack(base + added))
    total, left = (before**2).sum(), (after**2).sum() + 1e-9
    statistic = (total - left) / len(added) / (left / (len(outcomes) - len(base) - len(added)))
    is_noise = _likeness(after[1:], after[:-1]).mean() < _INDEPENDENT
    return bool(left < _UNEXPLAINED * total or (is_noise and statistic > _SIGNIFICANT))
