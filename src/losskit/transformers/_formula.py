"""What a model did to its logits, in the terms of `linear_cross_entropy`.

A configuration does not say this: one field divides in one model and multiplies in another.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from losskit.torch import linear_cross_entropy
from losskit.transformers._private import TO_COPY

aten = torch.ops.aten
COPIES = (TO_COPY, aten.clone.default)
VIEWS = (aten.view.default, aten.slice.Tensor, aten.alias.default)


class Term(NamedTuple):
    """input @ weight.T + bias"""

    input: Tensor
    weight: Tensor
    bias: Tensor | None


@dataclass(frozen=True)
class Formula:
    """scale * sum(terms), or with a cap, cap * tanh(scale * sum(terms)).

    Operators are seen below autograd, where no tensor may be worked on. So `terms` is a function,
    which the loss calls.
    """

    terms: Callable[[], list[Term]]
    autocast: torch.dtype | None
    grad_enabled: bool
    # Under FSDP, the tensors through which the fused loss's gradient enters the head.
    fsdp_operands: tuple[Tensor, ...]
    scale: float = 1.0
    cap: float | None = None

    def after(self, operator: Any, others: tuple[Any, ...], shape: torch.Size) -> "Formula | None":
        """The formula of `operator(logits, *others)`, of this shape, or None if it has none."""
        if operator in COPIES or operator is aten.alias.default:
            return self
        if operator is aten.view.default:
            return self._with_rows(lambda rows: rows.reshape(*shape[:-1], rows.shape[-1]))
        if operator is aten.slice.Tensor:
            axis = others[0] if others else 0
            if axis % len(shape) == len(shape) - 1:
                return self
            return self._with_rows(lambda rows: operator(rows, *others))
        if operator is aten.tanh.default:
            return replace(self, cap=1.0) if self.cap is None else None
        if operator is aten.add.Tensor:
            return self._plus(others[0])
        return self._times(others[0], invert=operator is aten.div.Tensor)

    def _with_rows(self, select: Callable[[Tensor], Tensor]) -> "Formula":
        return replace(
            self, terms=lambda: [term._replace(input=select(term.input)) for term in self.terms()]
        )

    def _times(self, number: Any, invert: bool) -> "Formula | None":
        if not isinstance(number, int | float) or not 0 < number < math.inf:
            return None
        factor = 1 / number if invert else number
        if self.cap is None:
            return replace(self, scale=self.scale * factor)
        return replace(self, cap=self.cap * factor)

    def _plus(self, other: Any) -> "Formula | None":
        if not isinstance(other, Formula) or self.cap is not None or other.cap is not None:
            return None
        ratio = other.scale / self.scale

        def scaled(term: Term) -> Term:
            bias = None if term.bias is None else term.bias * ratio
            return Term(term.input * ratio, term.weight, bias)

        return replace(
            self,
            terms=lambda: [*self.terms(), *map(scaled, other.terms())],
            fsdp_operands=self.fsdp_operands + other.fsdp_operands,
        )

    def cross_entropy(self, target: Tensor, **options: Any) -> Tensor:
        input, weight, bias = _joined(self.terms())
        with torch.autocast(input.device.type, self.autocast, enabled=self.autocast is not None):
            return linear_cross_entropy(
                input,
                weight,
                target,
                linear_bias=bias,
                softcap=self.cap,
                logit_scale=self.scale * (self.cap or 1.0),
                **options,
            )


def _joined(terms: list[Term]) -> Term:
    """A sum of products, such as a head and its LoRA, is one product of wider factors."""
    first = terms[0]
    if len(terms) == 1:
        return first
    dtype = first.weight.dtype
    with torch.autocast(first.input.device.type, enabled=False):
        biases = [term.bias.to(dtype) for term in terms if term.bias is not None]
        return Term(
            torch.cat([term.input.to(dtype) for term in terms], dim=-1),
            torch.cat([term.weight.to(dtype) for term in terms], dim=-1),
            sum(biases[1:], biases[0]) if biases else None,
        )
