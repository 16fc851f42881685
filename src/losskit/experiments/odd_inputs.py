"""Count the inputs that are unlike those of training, over all the pieces of a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from losskit._types import Array
from losskit.tables.encoding import Category, Column, Feature
from losskit.tables.labels import Labels, label_key
from losskit.tables.names import listed

# Unseen names past this many are not told apart, so that memory stays flat.
_MOST_NAMES = 10_000


@dataclass
class _Count:
    rows: int = 0
    first_place: str = ""

    def add(self, marked: Array, place: Callable[[int], str]) -> None:
        if count := int(np.count_nonzero(marked)):
            self.first_place = self.first_place or place(int(marked.argmax()))
            self.rows += count


class OddInputs:
    def __init__(self, features: Sequence[Feature]) -> None:
        # For each feature: its missing values, those outside training's, and the unseen names.
        self._tallies = [(feature, _Count(), _Count(), set[str]()) for feature in features]

    def add(self, columns: list[Column], is_filled: Array, place: Callable[[int], str]) -> None:
        for (feature, missing, outside, names), column in zip(self._tallies, columns, strict=True):
            if isinstance(feature, Category):
                assert isinstance(column, Labels)
                unseen = (column.places_in(feature.names) < 0) & is_filled
                outside.add(unseen, place)
                if unseen.any() and len(names) < _MOST_NAMES:
                    names.update(column[unseen & ~column.is_missing(feature.names)].present())
                continue
            assert not isinstance(column, Labels)
            if not feature.marks_gaps:
                missing.add(np.isnan(column) & is_filled, place)
            lowest, highest = feature.limits
            outside.add((column < lowest) | (column > highest), place)

    def notes(self) -> Iterator[str]:
        for feature, missing, outside, names in self._tallies:
            if isinstance(feature, Category):
                unseen = f"hold {_listed(names)}, which training did not see"
                faults = [(outside, f"{unseen}. They count as an average row")]
            else:
                seen = f"{feature.low:g} to {feature.high:g}"
                faults = [
                    (
                        missing,
                        f"have a gap, unlike any in training. It is filled with {feature.fill:g}",
                    ),
                    (outside, f"lie far outside the {seen} of training"),
                ]
            for count, fault in faults:
                if count.rows:
                    which = f"{count.rows:,} row(s), the first at {count.first_place}"
                    yield f"{feature.name!r}: {which}, {fault}."


def _listed(names: set[str]) -> str:
    ordered = sorted(names, key=lambda name: (label_key(name), name))
    if len(names) >= _MOST_NAMES:
        return f"{listed(ordered[:5])} and thousands more"
    return listed(ordered) or "a gap"
