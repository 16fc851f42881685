"""How good any model's predictions are. `losskit.score` returns one of these."""

from losskit.scoring.results import ClassScores, LabelScores, NumberScores

__all__ = ["ClassScores", "LabelScores", "NumberScores"]
