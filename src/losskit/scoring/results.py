"""The results of scoring. A place is an index from 0 in Python, and a line or row in a file."""

from dataclasses import asdict, dataclass, field
from typing import Any, TypeAlias

from losskit._types import Array

# The least probability in the floored log loss.
FLOOR = 1e-15
# The width of a bar of `ClassScores.loss_histogram`.
LOSS_STEP = 0.05


@dataclass(frozen=True)
class OneClass:
    """The rows whose label is this class. A figure of no rows is None."""

    rows: int
    accuracy: float | None
    log_loss: float | None
    # Of the rows predicted as this class, the fraction that are.
    precision: float | None
    # The usual name for `accuracy` within a class.
    recall: float | None


@dataclass(frozen=True)
class ConfidenceBin:
    """The rows whose top probability is from `low` up to `high`."""

    low: float
    high: float
    rows: int
    confidence: float
    accuracy: float


@dataclass(frozen=True)
class WrongRow:
    place: int
    label: str
    probability: float
    prediction: str
    confidence: float
    loss: float
    # Named only if there are several.
    file: str | None = None


@dataclass(frozen=True)
class Miss:
    place: int
    target: float
    prediction: float
    error: float
    file: str | None = None


@dataclass(frozen=True, kw_only=True)
class _Scores:
    task: str
    rows: int

    def as_dict(self) -> dict[str, Any]:
        """What `losskit score --json` prints: everything but the arrays."""
        shown = {name for name, about in self.__dataclass_fields__.items() if about.repr}
        return {name: value for name, value in asdict(self).items() if name in shown}


@dataclass(frozen=True, kw_only=True)
class ClassScores(_Scores):
    log_loss: float
    # 95%. None for one row, or an infinite loss.
    log_loss_interval: tuple[float, float] | None
    # Of guessing the class frequencies.
    baseline_log_loss: float
    # The rows that give their label a probability of 0, and the places of the first hundred.
    impossible_rows: int
    impossible_places: list[int]
    # The file of each of those places, if there are several files.
    impossible_files: list[str]
    floored_log_loss: float
    perplexity: float
    brier_score: float
    accuracy: float
    # With two classes: the one whose probability ranks the rows, and how well it does.
    positive: str | None
    roc_auc: float | None
    average_precision: float | None
    calibration_error: float
    chance_calibration_error: float
    # 0 if ever sharper is ever better, and infinite if ever flatter is.
    temperature: float
    tempered_log_loss: float
    classes: dict[str, OneClass]
    reliability: list[ConfidenceBin]
    worst_rows: list[WrongRow]
    notes: list[str]
    # Counts by label, then prediction. None past 1,000 classes.
    confusion: Array | None = field(repr=False, compare=False)
    # Counts by loss. The last also holds all larger losses.
    loss_histogram: Array = field(repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class LabelScores(_Scores):
    """Of predicted labels. The figures of `ClassScores` that need probabilities are empty."""

    accuracy: float
    classes: dict[str, OneClass]
    notes: list[str]
    confusion: Array | None = field(repr=False, compare=False)
    log_loss: None = None
    log_loss_interval: None = None
    baseline_log_loss: None = None
    impossible_rows: None = None
    impossible_places: list[int] = field(default_factory=list)
    impossible_files: list[str] = field(default_factory=list)
    floored_log_loss: None = None
    perplexity: None = None
    brier_score: None = None
    positive: None = None
    roc_auc: None = None
    average_precision: None = None
    calibration_error: None = None
    chance_calibration_error: None = None
    temperature: None = None
    tempered_log_loss: None = None
    reliability: list[ConfidenceBin] = field(default_factory=list)
    worst_rows: list[WrongRow] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class NumberScores(_Scores):
    mse: float
    rmse: float
    mae: float
    # Of guessing the targets' mean.
    baseline_rmse: float
    worst_rows: list[Miss]
    notes: list[str]
    # The predictions and targets of evenly spaced rows.
    sample: tuple[Array, Array] = field(repr=False, compare=False)


Scores: TypeAlias = ClassScores | LabelScores | NumberScores
