"""The squared error of softmax(logits) against a one-hot label, summed over the classes.

With p for the probabilities and e = p - one_hot, the slope is 2 p (e - sum(p e)).
"""

from losskit._cpu.classwise.samples import Samples
from losskit._cpu.classwise.softmax import Exponentials, top_logit
from losskit._cpu.classwise.tile import SUM, Place, Terms, Tile
from losskit._cpu.simd.basics import with_nan
from losskit._cpu.simd.vector import Vector
from losskit._formulas.ops import select


def brier(tile: Tile) -> Vector:
    samples, top = Samples(tile), top_logit(tile)
    exponentials = Exponentials(top)

    def terms(place: Place) -> Terms:
        place.keep(exponential := exponentials.at(place))
        wrong = select(samples.is_label(place), 0.0, exponential)
        return {"all": exponential, "wrong": wrong, "wrong_squares": wrong * wrong}

    sums = tile.reduce(SUM, terms)
    unit = with_nan(1 / sums["all"], top)
    miss, wrong_squares = sums["wrong"] * unit, sums["wrong_squares"] * unit * unit
    mean_error, label_error = wrong_squares - (1 - miss) * miss, -miss
    factor = samples.gradient_factor()

    def write(place: Place) -> None:
        probability = exponentials.again_at(place) * place.own(unit)
        error = select(samples.is_label(place), place.own(label_error), probability)
        samples.write_gradient(place, 2 * probability * (error - place.own(mean_error)), factor)

    if tile.job.per_class is not None:
        tile.each(write)
    return samples.report(miss * miss + wrong_squares)
