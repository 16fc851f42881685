"""Cross-entropy of predicted probabilities."""

from losskit._cpu.classwise.samples import Samples
from losskit._cpu.classwise.tile import SUM, Place, Terms, Tile
from losskit._cpu.simd.basics import with_nan
from losskit._cpu.simd.vector import Vector
from losskit._formulas.binary_cross_entropy import surprise
from losskit._formulas.ops import select


def probabilities(tile: Tile) -> Vector:
    job, samples = tile.job, Samples(tile)
    (floor,) = job.options

    def terms(place: Place) -> Terms:
        place.prefetch()
        sums = samples.row_sums(place, of_prediction=True)
        if job.labels is not None:
            return sums | {"picked": select(samples.is_label(place), place.prediction(), 0.0)}
        loss, slope = surprise(place.prediction(), place.share(), floor)
        place.keep(slope)
        return sums | {"loss": loss}

    sums = tile.reduce(SUM, terms)
    samples.check_row_sums(sums)
    if job.labels is not None:
        loss, label_slope = surprise(sums["picked"], tile.constant(1), floor)
    else:
        loss = sums["loss"]
    # A NaN anywhere in a sample shows in its row sums.
    checksum = sums["predicted"] + sums.get("shares", 0.0)
    factor = with_nan(samples.gradient_factor(), checksum)

    def write(place: Place) -> None:
        if job.labels is not None:
            slope = select(samples.is_label(place), place.own(label_slope), 0.0)
        elif (slope := place.kept()) is None:
            _, slope = surprise(place.prediction(), place.share(), floor)
        samples.write_gradient(place, slope, factor)

    if job.per_class is not None:
        tile.each(write)
    return samples.report(with_nan(loss, checksum))
