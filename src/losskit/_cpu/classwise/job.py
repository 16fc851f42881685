"""What a class kernel is given."""

from typing import Any, NamedTuple

from losskit._cpu.classwise.plan import Recipe, Sizes
from losskit._cpu.simd.basics import FloatType


class Shard(NamedTuple):
    """Where the job's classes lie, if other processes, which keep in step, hold the rest."""

    first_class: Any
    all_classes: Any
    phase: Any


class ClassJob(NamedTuple):
    """Absent arrays and options are None, and the code for them is never generated."""

    recipe: Recipe
    precision: FloatType
    # A split job runs once for each sweep, and once more to write its results.
    phase: Any
    sizes: Sizes
    samples: Any
    shard: Any
    # What multiplies the gradient, and each part of the total.
    gradient_scale: Any
    total_scale: Any
    ignore_index: Any
    uniforms: Any
    prediction: Any
    # Targets come as one label a sample, or as a number for every class.
    labels: Any
    targets: Any
    weight: Any
    class_weight: Any
    # One number for each sample, in as many rows as the program reports, and one for each class.
    per_sample: Any
    per_class: Any
    scratch: Any

    @property
    def first_class(self) -> Any:
        return 0 if self.shard is None else self.shard.first_class

    @property
    def all_classes(self) -> Any:
        return self.sizes.classes if self.shard is None else self.shard.all_classes
