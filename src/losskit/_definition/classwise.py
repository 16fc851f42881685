"""Losses of one sample's classes, such as cross-entropy."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from losskit import _checks
from losskit._definition.base import Definition, Wanted
from losskit._definition.domains import NUMBERS
from losskit._definition.options import Options
from losskit._expr.extras import stop_gradient
from losskit._expr.graph import Expr, Level, Operand, leaf
from losskit._expr.program import Bound, option
from losskit._rows.program import RowProgram
from losskit._rows.reductions import ONE_HOT, at_label, row_sum
from losskit.ops import where


class RowLoss(NamedTuple):
    """What a class loss's formula returns.

    Kernels use these derivatives. PyTorch and JAX differentiate `value` where there is no kernel,
    so it has to be written in the terms of `Softmax`, whose derivatives are accurate.
    """

    value: Operand
    # For each class: the first derivative, and the diagonal of the second.
    gradient: Operand
    hessian: Operand
    # The sample's part in a mean's divisor.
    sample_count: Operand = 1.0
    # Whether the sample has no weight at all, so that its prediction is not looked at.
    skipped: Operand = False


class RowSpec(NamedTuple):
    """What a class loss's program depends on, besides the options."""

    classes: int
    # Whether the targets are class indices.
    is_labelled: bool = True
    # How far a row of probabilities may be from adding up to 1: predictions, then targets.
    tolerances: tuple[float, float] = (0.0, 0.0)
    # Whether the label's entry of the gradient is a second report, which is never rounded.
    reports_label_gradient: bool = False


@dataclass(eq=False, repr=False)
class ClassLoss(Definition):
    """The formula takes the prediction and the target of a class, and returns a `RowLoss`."""

    has_classes = True

    @staticmethod
    def rows(classes: int, is_labelled: bool, *epsilons: float) -> RowSpec:
        """`epsilons` are those of the prediction's and the target's types, or 0 for integers."""
        prediction, target = (_checks.row_sum_tolerance(epsilon, classes) for epsilon in epsilons)
        return RowSpec(classes, is_labelled, (prediction, target))

    def bind(
        self, options: Options, wanted: Wanted = "loss", rows: RowSpec | None = None
    ) -> Bound[RowProgram]:
        """For "hessian", the program gives the second derivative in the place of the gradient."""
        assert rows is not None

        def program() -> RowProgram:
            traced = self._traced_options(options)
            key = wanted, rows.is_labelled, rows.reports_label_gradient, repr(traced)
            if key not in self._programs:
                self._programs[key] = self._program(traced, wanted, rows)
            return self._programs[key]

        tolerances = dict(zip(("prediction", "target"), rows.tolerances, strict=True))
        return self._bound((wanted, rows), options, program, classes=rows.classes, **tolerances)

    def _program(self, options: dict[str, Any], wanted: Wanted, rows: RowSpec) -> RowProgram:
        checks_target = self.checks_target and not rows.is_labelled
        domains = {
            "prediction": self.prediction,
            "target": self.target if checks_target else NUMBERS,
        }
        x, soft = (leaf("input", name, Level.CLASS, d[:2]) for name, d in domains.items())
        loss = self.formula(x, ONE_HOT if rows.is_labelled else soft, **options)

        refused: Any = False
        # 0, or NaN if a probability is.
        spoiled: Any = 0.0
        for given in (x, soft):
            if (domain := domains[given.name]).is_distribution:
                total = stop_gradient(row_sum(where(domain.excludes(given), math.inf, given)))
                refused |= abs(total - 1) > option(given.name)
                spoiled += (total - total) if self.prediction.is_distribution else 0.0
        if not (rows.is_labelled or self.checks_target):
            # PyTorch's soft targets may have both signs, and each of them counts once in a mean.
            loss = loss._replace(sample_count=1.0, skipped=False)

        if wanted == "count":
            # NaN is the sign of a refusal. A NaN target is none: it shows in its own loss.
            count: Expr = where(loss.sample_count != loss.sample_count, 1.0, loss.sample_count)
            return RowProgram([count], refused=refused)
        reports = [loss.value + spoiled]
        if rows.reports_label_gradient:
            reports.append(at_label(loss.gradient))
        per_class = (loss.hessian if wanted == "hessian" else loss.gradient) + spoiled
        return RowProgram(reports, per_class, refused, loss.skipped)
