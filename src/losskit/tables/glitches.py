"""Find the few wild cells of a column of numbers, such as a sensor's 65535."""

import numpy as np

from losskit._types import Array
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
# A target's far values are real if they come back in over 3 places, and this share of the rows.
_RECURRING_SHARE = 0.01
# So many standard errors tell that an input's far values go with other outcomes than the rest.
_TELLING = 5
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


def recur(wild: Array) -> bool:
    """Whether a target's far values keep coming back, as timeouts do among response times."""
    return _events(wild) > max(_FEW_CELLS, _RECURRING_SHARE * len(wild))


def foretell_target(wild: Array, truth: Column) -> bool:
    """Whether an input's wild cells go with certain outcomes, as a surge goes with a fault."""
    if isinstance(truth, Labels):
        hits = np.bincount(truth.codes[wild], minlength=len(truth.names))
        if np.any(4 * hits >= truth.counts()):
            return True
        outcomes = truth.codes == hits.argmax()
    else:
        low, high = np.quantile(truth, [_EXTREME, 1 - _EXTREME])
        if _events(wild) > 1 and (truth[wild].min() > high or truth[wild].max() < low):
            return True
        outcomes = truth > np.median(truth)
    shift = abs(outcomes[wild].mean() - outcomes.mean())
    events = _events(wild)
    return events > _FEW_CELLS and bool(shift * events**0.5 > _TELLING * outcomes.std())


def make_up_category(wild: Array, numbers: Array, categories: Labels) -> bool:
    """Whether the cells are a category's own, as the masses of the few trucks among cars are.

    An error code may go with a status too, but it is always the same.
    """
    counts = categories.counts()
    hits = np.bincount(categories.codes[wild], minlength=len(counts))
    is_own = (2 * hits > counts) & (2 * hits > hits.sum())
    return bool(is_own.any()) and len(np.unique(numbers[wild])) >= _FEW_CELLS


def _events(wild: Array) -> int:
    """Neighbouring rows of a log share their outcome anyway, so a run of them counts once."""
    return 1 + int(np.count_nonzero(np.diff(np.flatnonzero(wild)) > 1))
