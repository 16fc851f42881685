"""Find the rows that sum up a table."""

from collections import Counter

import numpy as np

from losskit._types import Array
from losskit.tables.table import Table

_TOTAL = r"\W*totals?\W*"
_SUBTOTAL = r"\W*(sub|grand)[ -]?total.*"
_GROUP_TOTAL = r".+ total\W*"
_STATISTIC = (
    r"\W*(totals?\b.*|sum|average|avg|mean|median|min(imum)?|max(imum)?|count"
    r"|sd|std|st(andar)?d?\W*dev\w*)\W*"
)
_FEWEST_ROWS_ABOVE, _FEWEST_ROWS_FOR_ONE_SUM = 4, 10


def labelled_totals(table: Table) -> Array:
    """A word marks such a row only where it stands once. Otherwise it is a label like any other."""
    totals, statistics = np.zeros((2, len(table)), bool)
    for column in range(len(table.names)):
        if not np.isinf(table.numbers(column)).any():
            continue
        candidates = table.matches(column, "|".join([_TOTAL, _SUBTOTAL, _STATISTIC]))
        if candidates.any():
            words = [cell.strip().lower() for cell in table.texts(column)]
            counts = Counter(words)
            alone = np.array([counts[word] == 1 for word in words])
            found = table.matches(column, _SUBTOTAL) | (alone & table.matches(column, _TOTAL))
            totals |= found | (found.any() & alone & table.matches(column, _GROUP_TOTAL))
            statistics |= alone & candidates
    return totals | table.at_end(statistics)


def is_sum(last: float, total_above: float, largest_above: float) -> bool:
    return bool(np.isclose(last, total_above, rtol=1e-6, atol=0.006) and abs(last) > largest_above)


def unlabelled_total(table: Table) -> Array:
    """The last row, if most of its numbers are the sums of those above."""
    filled = sums = 0
    for column in range(len(table.names) if len(table) > _FEWEST_ROWS_ABOVE else 0):
        numbers = table.numbers(column)
        last, above = numbers[-1], numbers[:-1][np.isfinite(numbers[:-1])]
        if np.isfinite(last) and np.count_nonzero(above) >= _FEWEST_ROWS_ABOVE:
            with np.errstate(over="ignore"):
                filled, sums = filled + 1, sums + is_sum(last, above.sum(), np.abs(above).max())
    is_total = sums >= max(2, filled / 2) or (
        sums == filled == 1 and len(table) > _FEWEST_ROWS_FOR_ONE_SUM
    )
    return is_total & table.at_end(np.arange(len(table)) == len(table) - 1)
