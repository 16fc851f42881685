"""Compare confidence with accuracy."""

import math

from losskit._types import Array
from losskit.scoring.results import ConfidenceBin


def bins_of(table: Array) -> list[ConfidenceBin]:
    """From each bin's rows, right rows and total confidence."""
    return [
        ConfidenceBin(n / len(table), (n + 1) / len(table), int(rows), total / rows, right / rows)
        for n, (rows, right, total) in enumerate(table.tolist())
        if rows
    ]


def calibration_error(bins: list[ConfidenceBin]) -> float:
    return sum(b.rows * abs(b.accuracy - b.confidence) for b in bins) / sum(b.rows for b in bins)


def chance_calibration_error(bins: list[ConfidenceBin]) -> float:
    """What to expect if each row were right exactly as often as its bin's confidence says."""
    return sum(_mean_deviation(b.rows, b.confidence) for b in bins) / sum(b.rows for b in bins)


def _mean_deviation(trials: int, chance: float) -> float:
    """Of a binomial count from its mean, by de Moivre's formula."""
    above = math.floor(trials * chance) + 1
    if above > trials:
        return 0.0
    ways = math.lgamma(trials + 1) - math.lgamma(above + 1) - math.lgamma(trials - above + 1)
    powers = above * math.log(chance) + (trials - above + 1) * math.log1p(-chance)
    return 2 * above * math.exp(ways + powers)
