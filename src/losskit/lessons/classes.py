"""Cross-entropy for one prediction over several classes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import losskit as lk
from losskit._types import Array


class ClassLesson(NamedTuple):
    true: int
    logits: Array
    probabilities: Array
    loss: float
    # With respect to the logits: p - t.
    gradient: Array

    @property
    def targets(self) -> Array:
        return (np.arange(len(self.logits)) == self.true).astype(float)

    @property
    def mse(self) -> float:
        return lk.mse(self.probabilities, self.targets)

    @property
    def pushes(self) -> list[str]:
        """Which way descent moves each logit."""
        return ["up" if slope < 0 else "down" if slope > 0 else "none" for slope in self.gradient]


def from_logits(logits: ArrayLike, true: int) -> ClassLesson:
    logits = np.asarray(logits, float)
    loss, gradient = lk.cross_entropy.value_and_grad(logits, true)
    return ClassLesson(true, logits, lk.softmax(logits), loss, gradient)


def from_probabilities(probabilities: ArrayLike, true: int) -> ClassLesson:
    """Their logarithms serve as logits, since softmax turns those back into them."""
    probabilities = np.asarray(probabilities, float)
    with np.errstate(divide="ignore"):
        lesson = from_logits(np.log(probabilities), true)
    return lesson._replace(probabilities=probabilities)


def checked_names(names: Sequence[str]) -> list[str]:
    names = [name.strip() for name in names]
    if len(names) < 2:
        raise ValueError("give two classes or more, with spaces between them")
    if not all(names):
        raise ValueError(f"class {names.index('') + 1} has no name")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"the class {name!r} is given {count} times: each needs a name of its own")
    return names
