"""Find the few wild cells of a column of numbers, such as a sensor's 65535."""

import numpy as np

from losskit._cpu.launch import Array
from losskit.tables.encoding import Column
from losskit.tables.labels import Labels

_FEWEST_ROWS = 20
# At each end of a column, 3 cells or this share may be wild. A stuck sensor repeats one value,
# which may have the larger share.
_FEW_CELLS, _FEW_SHARE, _STUCK_SHARE = 3, 0.02, 0.05
# Wild cells lie past an empty interval of this many times the other cells' range...
_RANGES = 3
# ...and this many times the span of the outermost other values, which in a heavy tail is wide.
_TAIL_SPANS, _TAIL_VALUES = 20, 10
# The target's values beyond these quantiles are extreme.
_EXTREME = 0.05


def wild_cells(numbers: Array) -> Array:
    """A mask of the cells that stand far apart from all the others. NaN is never wild."""
    ordered = np.sort(numbers[~np.isnan(numbers)])
    if len(ordered) < _FEWEST_ROWS:
        return np.zeros(len(numbers), bool)
    with np.errstate(over="ignore"):
        return (numbers > _highest_ordinary(ordered)) | (
            numbers < -_highest_ordinary(-ordered[::-1])
        )


def _highest_ordinary(ordered: Array) -> float:
    values, counts = np.unique(ordered, return_counts=True)
    # A column that is mostly one value, as an amount is mostly 0, shows its spread in the rest.
    most = min(
        max(_FEW_CELLS, int(_STUCK_SHARE * len(ordered))), (len(ordered) - counts.max()) // 5
    )
    above = len(ordered) - np.cumsum(counts)[:-1]
    is_few = above <= max(_FEW_CELLS, _FEW_SHARE * len(ordered))
    is_few[-1:] = True
    ends = np.flatnonzero(is_few & (above <= most))
    # The range starts past any wild cells at the other end.
    lowest = ordered[most]
    tops = values[ends]
    tails = tops - np.maximum(values[np.maximum(ends - _TAIL_VALUES, 0)], lowest)
    needed = np.maximum(_RANGES * (tops - lowest), _TAIL_SPANS * tails)
    is_apart = values[ends + 1] - tops > needed
    return float(tops[is_apart.argmax()] if is_apart.any() else values[-1])


def foretell_target(wild: Array, truth: Column) -> bool:
    """Whether an input's wild cells go with a rare outcome, as a surge goes with a fault."""
    if isinstance(truth, Labels):
        hits = np.bincount(truth.codes[wild], minlength=len(truth.names))
        return bool(np.any(4 * hits >= truth.counts()))
    low, high = np.quantile(truth, [_EXTREME, 1 - _EXTREME])
    outcomes = truth[wild]
    # Neighbouring rows of a log share their outcome anyway, so they count as one event.
    is_repeated = np.any(np.diff(np.flatnonzero(wild)) > 1)
    return bool(is_repeated) and bool(outcomes.min() > high or outcomes.max() < low)
