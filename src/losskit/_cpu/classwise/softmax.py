"""Softmax and its relatives."""

import math
from collections.abc import Callable

from losskit._cpu.classwise.tile import MAXIMUM, SUM, Place, Terms, Tile
from losskit._cpu.simd.basics import with_nan
from losskit._cpu.simd.elementary import exp_origin, nearest_finite, relative_exp
from losskit._cpu.simd.vector import Vector
from losskit._formulas.ops import log1p, select


class Exponentials:
    """e^logit for each class, in a unit that suits a sample whose largest logit is `top`.

    The top class is summed apart from the others. However little they add to it, that amount keeps
    its digits, and with it the loss and gradient of a confident prediction.
    """

    def __init__(self, top: Vector, transform: Callable[[Vector], Vector] = lambda x: x) -> None:
        self._top, self._transform = top, transform
        self._origin = exp_origin(transform(top))

    def of(self, logits: Vector) -> Vector:
        """For one logit of each sample."""
        return relative_exp(self._transform(logits), *self._origin)

    def at(self, place: Place) -> Vector:
        return relative_exp(self._transform(place.prediction()), *map(place.own, self._origin))

    def again_at(self, place: Place) -> Vector:
        kept = place.kept()
        return self.at(place) if kept is None else kept

    def is_top(self, place: Place) -> Vector:
        return place.prediction() == place.own(self._top)

    def terms(self, place: Place, keep: bool) -> Terms:
        exponential, is_top = self.at(place), self.is_top(place)
        place.prefetch()
        if keep:
            place.keep(exponential)
        others = select(is_top, 0.0, exponential)
        return {"others": others, "ties": select(is_top, others.like(1), 0.0)}

    def rest(self, sums: Terms) -> Vector:
        """The sum of e^(logit - top) over all classes, less 1."""
        return sums["others"] / self.of(nearest_finite(self._top)) + (sums["ties"] - 1)


def top_logit(tile: Tile) -> Vector:
    return tile.reduce(MAXIMUM, lambda place: {"top": place.prediction()})["top"]


def _log_of_sum(tile: Tile, top: Vector) -> Vector:
    """logsumexp - top."""
    exponentials = Exponentials(top)
    sums = tile.reduce(SUM, lambda place: exponentials.terms(place, keep=False))
    logarithm: Vector = log1p(exponentials.rest(sums))
    return logarithm


def softmax(tile: Tile) -> None:
    top = top_logit(tile)
    exponentials = Exponentials(top)

    def terms(place: Place) -> Terms:
        exponential = exponentials.at(place)
        place.prefetch()
        place.keep(exponential)
        return {"total": exponential}

    total = with_nan(tile.reduce(SUM, terms)["total"], top)
    # A reciprocal would be quicker, but could lift a certain class above 1.
    tile.each(lambda place: place.write(exponentials.again_at(place) / place.own(total)))


def log_softmax(tile: Tile) -> None:
    top = top_logit(tile)
    excess = with_nan(_log_of_sum(tile, top), top)
    tile.each(lambda place: place.write(place.prediction() - place.own(top) - place.own(excess)))


def logsumexp(tile: Tile) -> None:
    top = top_logit(tile)
    excess = _log_of_sum(tile, top)
    tile.report(select(excess != excess, math.nan, top + excess))
