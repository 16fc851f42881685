"""Precision and recall for each class."""

from losskit._types import Array

# Past this, results hold no confusion matrix.
MOST_CONFUSED_CLASSES = 1000


def precision_and_recall(confusion: Array) -> tuple[list[float | None], list[float | None]]:
    """From counts by true class, then predicted class."""
    right = confusion.diagonal()
    return ratios(right, confusion.sum(axis=0)), ratios(right, confusion.sum(axis=1))


def ratios(totals: Array, rows: Array) -> list[float | None]:
    """None where there are no rows."""
    pairs = zip(totals.tolist(), rows.tolist(), strict=True)
    return [total / count if count else None for total, count in pairs]
