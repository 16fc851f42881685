"""What every class loss does with its samples: read labels and weights, skip, refuse and weigh."""

import math

import numpy as np

from losskit._cpu.classwise.tile import Place, Tile
from losskit._cpu.simd.vector import Vector, select


class Samples:
    def __init__(self, tile: Tile) -> None:
        self._tile = tile
        job = tile.job
        self._refused = self._skipped = tile.constant(0) != 0
        self._skipped_flags: Vector | None = None
        # In float64, so that under a mean only the weights' ratios have to fit float32.
        self._weight = None if job.weight is None else tile.load(job.weight).astype(np.float64)
        if self._weight is not None:
            self.skip(self._weight == 0)
        if job.labels is not None:
            self.label = self._read_labels()

    def skip(self, which: Vector) -> None:
        self._skipped |= which
        self._skipped_flags = self._skipped.astype(np.int32)

    def refuse(self, which: Vector) -> None:
        self._refused |= which

    def skip_unless_refused(self, which: Vector) -> None:
        self.skip(which & ~self._refused)

    def is_label(self, place: Place) -> Vector:
        return place.class_number == place.own(self.label)

    def report(self, loss: Vector, row: int = 0) -> Vector:
        loss = select(self._skipped, 0.0, select(self._refused, math.nan, loss))
        return self._tile.report(loss if self._weight is None else loss * self._weight, row)

    def gradient_factor(self) -> Vector:
        scale = self._tile.job.gradient_scale
        factor = self._tile.constant(0).like(
            scale if self._weight is None else self._weight * scale
        )
        # Under JAX nothing can raise, so a refused sample's gradient has to show it.
        return select(self._refused, math.nan, factor)

    def write_gradient(self, place: Place, derivative: Vector, factor: Vector) -> None:
        gradient = derivative * place.own(factor)
        if self._skipped_flags is not None:
            gradient = select(place.own(self._skipped_flags) != 0, 0.0, gradient)
        place.write(gradient)

    def _read_labels(self) -> Vector:
        """Labels as int32, with 0 in the place of any that is no class."""
        job = self._tile.job
        stored = self._tile.load(job.labels)
        beyond_int64 = stored.dtype.kind == "f" or stored.dtype == np.uint64
        stored = stored.astype(np.float64 if beyond_int64 else np.int64)
        in_range = (stored >= 0) & (stored < job.all_classes)
        label: Vector = select(in_range, stored, 0).astype(np.int32)
        self._refused |= stored != label if stored.dtype.kind == "f" else ~in_range
        if job.ignore_index is not None:
            self.skip(stored == job.ignore_index)
        return label
