"""Check targets, and predicted probabilities if given, and find how much each sample counts."""

from losskit._cpu.classwise.samples import Samples
from losskit._cpu.classwise.tile import SUM, Place, Terms, Tile
from losskit._cpu.simd.vector import Vector
from losskit._formulas.ops import select


def census(tile: Tile) -> Vector:
    job, samples = tile.job, Samples(tile)

    def terms(place: Place) -> Terms:
        sums = samples.row_sums(place, of_prediction=job.prediction is not None)
        if job.shares is not None and job.class_weight is not None:
            sums["weight"] = place.share() * place.class_weight()
        return sums

    sums = {} if job.prediction is None and job.shares is None else tile.reduce(SUM, terms)
    samples.check_row_sums(sums)
    weight = sums.get("weight", tile.constant(1)) if job.labels is None else samples.label_weight()
    # NaN is the sign of a refusal, and a NaN target is no refusal: it shows in its own loss.
    return samples.report(select(weight != weight, 1.0, weight))
