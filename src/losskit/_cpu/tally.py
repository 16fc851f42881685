"""Add the scores of samples to the tables that sum them up. NumPy would take a pass for each."""

from typing import Any

import numpy as np

from losskit._cpu.simd.bridge import lanewise
from losskit._cpu.simd.control import loop
from losskit._cpu.simd.vector import at_most

# A confidence of 0.7 that has been through a logarithm stays in the bin that starts there.
_NUDGE = 1e-9


@lanewise
def _tally(count: Any, labels: Any, scores: Any, tables: Any, sizes: Any, loss_step: Any) -> None:
    by_class, by_confidence, by_loss, confusion = tables
    classes, confidence_bins, loss_bins = sizes

    def add(table: Any, row: Any, *amounts: Any) -> None:
        for column, amount in enumerate(amounts):
            cell = table + (row * len(amounts) + column)
            cell.store(cell.load() + amount)

    def bin_of(place: Any, bins: Any) -> Any:
        return at_most(place, (bins - 1).astype(np.float64)).astype(np.int64)

    with loop(0, count) as sample:
        loss, confidence, top, brier = ((scores + (n * count + sample)).load() for n in range(4))
        label, top = (labels + sample).load(), top.astype(np.int64)
        is_right = (label == top).astype(np.float64)
        add(by_class, label, 1.0, is_right, loss, loss * loss, brier)
        place = confidence * confidence_bins.astype(np.float64) + _NUDGE
        add(by_confidence, bin_of(place, confidence_bins), 1.0, is_right, confidence)
        add(by_loss, bin_of(loss / loss_step, loss_bins), 1.0)
        if confusion is not None:
            add(confusion, label * classes + top, 1.0)


def tally(count: int, labels: Any, scores: Any, tables: Any, sizes: Any, loss_step: float) -> None:
    """`scores` are those of the program of that name, and hold no NaN."""
    _tally(count, labels, scores, tables, sizes, loss_step)
