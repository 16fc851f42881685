"""One description of a call, and the rules that every front end and device takes from it."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from losskit import _checks
from losskit._definition.base import Definition, Wanted
from losskit._definition.classwise import RowSpec
from losskit._definition.options import ARRAY, Keyword, Option, Options
from losskit._expr.program import Bound
from losskit._types import Precision, Shape

# Numbers outside this range, squared or inverted, would leave float32's.
_SMALLEST_IN_FLOAT32, _LARGEST_IN_FLOAT32 = 1e-18, 1e18
# Beyond this, a weighted sum could leave float64 although its mean does not.
_EXTREME_DIVISOR = 1e250


class Call(NamedTuple):
    """Everything but the arrays."""

    definition: Definition
    options: Options
    reduction: str = "mean"
    axis: int = -1
    ignore_index: int | None = None
    # While `torch.compile` traces, a custom loss's snapshot is known only by this.
    snapshot_key: str = ""

    @property
    def parameter(self) -> Keyword:
        """The option that is an array."""
        return self.definition.options[self.options.index(ARRAY)]

    @property
    def ignored_label(self) -> int:
        """For a call that always has one, as PyTorch's have."""
        assert self.ignore_index is not None
        return self.ignore_index

    def option(self, name: str) -> Option:
        return self.options[[keyword.name for keyword in self.definition.options].index(name)]

    def with_option(self, name: str, value: Option) -> "Call":
        given = zip(self.definition.options, self.options, strict=True)
        return self._replace(options=tuple(value if k.name == name else o for k, o in given))

    def bind(self, wanted: Wanted = "loss", rows: RowSpec | None = None) -> Bound[Any]:
        return self.definition.bind(self.options, wanted, rows)

    def sample_shape(self, prediction: Shape) -> Shape:
        """The shape of the unreduced losses."""
        if not self.definition.has_classes:
            return tuple(prediction)
        axis = _checks.class_axis(self.axis, prediction)
        return (*prediction[:axis], *prediction[axis + 1 :])

    def is_labelled(self, prediction: Shape, target: Shape, *axis_hint: str) -> bool:
        """Whether a class loss's target holds class indices. Raises if the shapes do not fit."""
        samples = self.sample_shape(prediction)
        if not (classes := prediction[self.axis]):
            raise ValueError(
                f"prediction has shape {prediction}, with no classes on axis {self.axis}"
            )
        if not self.definition.target.is_distribution:
            _checks.same_shape(prediction, target)
            return False
        is_labelled = _checks.target_is_labels(prediction, target, samples, *axis_hint)
        # A recorded program's number of classes can be a symbol, which has to stay free.
        if is_labelled and isinstance(classes, int) and classes > _checks.MOST_INDEXED_CLASSES:
            raise ValueError(
                f"class indices serve at most {_checks.MOST_INDEXED_CLASSES:,} classes"
            )
        if not is_labelled and self.ignore_index is not None and not self.definition.is_drop_in:
            raise ValueError(
                "ignore_index needs class indices: skip distributions with a weight of 0"
            )
        return is_labelled

    def divisor_source(
        self, has_weight: bool, is_labelled: bool = False
    ) -> Literal["samples", "weights", "counts"]:
        """What a mean divides by, unless there is a `normalizer`.

        That is the weighted total of the loss's "count" program. Mostly the number of samples, or
        their total weight, is the same and quicker to find.
        """
        has_class_weights = self.definition.has_classes and ARRAY in self.options
        if has_class_weights or (is_labelled and self.ignore_index is not None):
            return "counts"
        return "weights" if has_weight and self.definition.mean_is_weighted else "samples"

    def precision(self, fits_float32: bool, magnitudes: Iterable[float] = ()) -> Precision:
        """float32, if that holds the inputs, the options and `magnitudes`, such as weights."""
        fits_float32 = fits_float32 and _options_fit_float32(
            self.definition.snapshot(self.options), self.options
        )
        return np.float32 if fits_float32 and all(map(in_float32_range, magnitudes)) else np.float64

    def rounds_targets(self, is_integer: bool) -> bool:
        """Whether targets of a type that float32 cannot hold have to stay unrounded.

        Rounding one would spoil its difference from the prediction, or from 1.
        """
        target = self.definition.target
        return not (target.is_distribution or (is_integer and target.is_probability))


@lru_cache(maxsize=256)
def _options_fit_float32(definition: Definition, options: Options) -> bool:
    return definition.constants_fit_float32 and all(
        value <= keyword.rule.largest_in_float32 and in_float32_range(value)
        for keyword, value in zip(definition.options, options, strict=True)
        if isinstance(value, float)
    )


def in_float32_range(number: float) -> bool:
    return number == 0 or _SMALLEST_IN_FLOAT32 < abs(number) < _LARGEST_IN_FLOAT32


def checked_divisor(total_weight: float, normalizer: float | None) -> float:
    """A mean's divisor. If it is 0, the mean is NaN and its gradient 0."""
    if normalizer == 0 and total_weight > 0:
        raise ValueError("normalizer is 0, but some samples count: pass the whole batch's weight")
    divisor = total_weight if normalizer is None else normalizer
    if divisor and (abs(divisor) < 1 / _EXTREME_DIVISOR or abs(divisor) > _EXTREME_DIVISOR):
        name = "the weights' total" if normalizer is None else "normalizer"
        raise ValueError(
            f"{name} is {divisor:g}, too near the ends of float64: rescale the weights"
        )
    return divisor
