"""The public functions. Each has the signature of PyTorch's, or of torchvision's."""

import sys
import warnings
from typing import Any

import torch
from torch import Tensor

from losskit import _checks
from losskit._call import Call
from losskit._definition.options import ARRAY
from losskit.torch import _definitions, _rules
from losskit.torch._arguments import (
    as_normalizer,
    batch_normalizer,
    class_call,
    expanded_target,
    options_of,
    reduction_of,
)
from losskit.torch._routes import evaluate

# These need shapes, which `torch.fx` does not have while it traces. It wraps a name in one module.
torch.fx.wrap("batch_normalizer")
torch.fx.wrap("expanded_target")


def _is_vector(given: Any) -> bool:
    return isinstance(given, Tensor) and given.ndim == 1


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    *,
    z_loss: float = 0.0,
    softcap: float | None = None,
    sample_weight: Tensor | None = None,
    normalizer: float | Tensor | None = None,
) -> Tensor:
    """Cross-entropy of logits, -sum(target * ln(softmax(input))) along axis 1.

    >>> cross_entropy(tensor([[20.0, 0.0]]), tensor([0]))
    tensor(2.0612e-09)

    Args:
        input: Logits, of shape (samples, classes, ...) or (classes,).
        target: Class indices, or probabilities in the input's shape.
        weight: One weight for each class.
        size_average, reduce: Deprecated forms of `reduction`.
        ignore_index: Samples with this class index are skipped.
        reduction: "mean", "sum" or "none".
        label_smoothing: Spreads this fraction of each target evenly over the classes.
        z_loss: Adds this multiple of logsumexp(input)^2.
        softcap: First turns each logit into softcap * tanh(logit / softcap).
        sample_weight: Multiplies each sample's loss, and its part in a mean's divisor. 0 skips it.
        normalizer: Replaces a mean's divisor.
    """
    reduction = reduction_of(size_average, reduce, reduction)
    axis = 0 if _is_vector(input) else 1
    call = class_call(reduction, ignore_index, weight, label_smoothing, z_loss, softcap, axis)
    if axis == 0 and _is_vector(target) and len(target) == 1 != len(input):
        # PyTorch takes the label of a sample without a batch axis in either shape.
        target = target[0]
    return evaluate(call, (input, target, sample_weight, weight, as_normalizer(normalizer)))


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """-target ln(input) - (1 - target) ln(1 - input), with each logarithm at least -100.

    >>> binary_cross_entropy(tensor([0.5]), tensor([1.0]))
    tensor(0.6931)

    Args:
        input: The probability of yes.
        target: 1 for yes, 0 for no, or a probability, in the input's shape.
        weight: Multiplies each loss, and leaves a mean's divisor alone.
        size_average, reduce: Deprecated forms of `reduction`.
        reduction: "mean", "sum" or "none".
    """
    call = Call(_definitions.BCE, (), reduction_of(size_average, reduce, reduction))
    return evaluate(call, (input, target, weight, None, None))


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """-target ln(p) - (1 - target) ln(1 - p), of p = sigmoid(input).

    >>> binary_cross_entropy_with_logits(tensor([20.0]), tensor([1.0]))
    tensor(2.0612e-09)

    Args:
        input: Logits.
        target: 1 for yes, 0 for no, or a probability, in the input's shape.
        weight: Multiplies each loss, and leaves a mean's divisor alone.
        size_average, reduce: Deprecated forms of `reduction`.
        reduction: "mean", "sum" or "none".
        pos_weight: Multiplies the cost of a missed yes.
    """
    loss = _definitions.BCE_WITH_LOGITS
    call = Call(loss, loss.defaults.options, reduction_of(size_average, reduce, reduction))
    call = call if pos_weight is None else call.with_option("pos_weight", ARRAY)
    return evaluate(call, (input, target, weight, pos_weight, None))


def sigmoid_focal_loss(
    inputs: Tensor, targets: Tensor, alpha: float = 0.25, gamma: float = 2, reduction: str = "none"
) -> Tensor:
    """Binary cross-entropy of logits, times (probability of a miss)^gamma, as in torchvision.

    >>> sigmoid_focal_loss(tensor([0.0]), tensor([1.0]))
    tensor([0.0433])

    Args:
        inputs: Logits.
        targets: 1 for yes, 0 for no, or a probability, in the input's shape.
        alpha: Weighs yes by alpha and no by 1 - alpha. -1 weighs both alike.
        gamma: How quickly easy samples fade.
        reduction: "mean", "sum" or "none".
    """
    balance = None if _checks.real("alpha", alpha) == -1 else alpha
    call = Call(
        _definitions.FOCAL, options_of(_definitions.FOCAL, gamma=gamma, alpha=balance), reduction
    )
    return evaluate(call, (inputs, targets, None, None, None))


def _regression(call: Call, input: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    if isinstance(weight, Tensor) and weight.dtype == torch.float64 and isinstance(target, Tensor):
        # In these losses, PyTorch lets the weight's type widen the result's.
        target = target.double()
    return evaluate(call, (input, target, weight, None, None))


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared error, (input - target)^2.

    >>> mse_loss(tensor([1.0, 4.0]), tensor([1.0, 2.0]))
    tensor(2.)

    Args:
        input: Numbers.
        target: In the input's shape.
        size_average, reduce: Deprecated forms of `reduction`.
        reduction: "mean", "sum" or "none".
        weight: Multiplies each loss. A mean divides by the total weight.
    """
    call = Call(_definitions.MSE, (), reduction_of(size_average, reduce, reduction))
    return _regression(call, input, target, weight)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute error, |input - target|.

    >>> l1_loss(tensor([1.0, 4.0]), tensor([1.0, 2.0]))
    tensor(1.)

    Args:
        input: Numbers.
        target: In the input's shape.
        size_average, reduce: Deprecated forms of `reduction`.
        reduction: "mean", "sum" or "none".
        weight: Multiplies each loss. A mean divides by the total weight.
    """
    if isinstance(input, Tensor) and input.is_complex() and input.shape == target.shape:
        input = (input - target).abs()
        target = torch.zeros_like(input)
    call = Call(_definitions.L1, (), reduction_of(size_average, reduce, reduction))
    return _regression(call, input, target, weight)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """error^2 / 2 within `delta` of the target, and delta (|error| - delta / 2) beyond.

    >>> huber_loss(tensor([10.0]), tensor([0.0]))
    tensor(9.5000)

    Args:
        input: Numbers.
        target: In the input's shape.
        reduction: "mean", "sum" or "none".
        delta: The error at which the parabola turns into a straight line.
        weight: Multiplies each loss, and leaves a mean's divisor alone.
    """
    # PyTorch takes an infinite `delta`.
    delta = min(_checks.real("delta", delta), sys.float_info.max)
    options = options_of(_definitions.HUBER, delta=delta)
    call = Call(_definitions.HUBER, options, reduction_of(None, None, reduction))
    return _regression(call, input, target, weight)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """error^2 / (2 beta) within `beta` of the target, and |error| - beta / 2 beyond.

    >>> smooth_l1_loss(tensor([10.0]), tensor([0.0]), beta=2.0)
    tensor(9.)

    Args:
        input: Numbers.
        target: In the input's shape.
        size_average, reduce: Deprecated forms of `reduction`.
        reduction: "mean", "sum" or "none".
        beta: The error at which the parabola turns into a straight line.
    """
    reduction = reduction_of(size_average, reduce, reduction)
    # PyTorch takes an infinite `beta`.
    beta = min(_checks.real("beta", beta), sys.float_info.max)
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    call = Call(_definitions.SMOOTH_L1, options_of(_definitions.SMOOTH_L1, beta=beta), reduction)
    return evaluate(call, (input, target, None, None, None))


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The Poisson negative log-likelihood, mean - target ln(mean).

    >>> poisson_nll_loss(tensor([0.0]), tensor([3.0]))
    tensor(1.)

    Args:
        input: ln(mean), or without `log_input` the mean.
        target: Counts, which broadcast to the input's shape.
        log_input: Whether the input is a logarithm.
        full: Adds Stirling's approximation of ln(target!).
        size_average, reduce: Deprecated forms of `reduction`.
        eps: Without `log_input`, this is added inside the logarithm.
        reduction: "mean", "sum" or "none".
    """
    options = options_of(_definitions.POISSON_NLL, log_input=log_input, full=full, eps=eps)
    call = Call(_definitions.POISSON_NLL, options, reduction_of(size_average, reduce, reduction))
    return evaluate(call, (input, expanded_target(target, input), None, None, None))


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target (ln(target) - input), the terms of a KL divergence.

    If you have logits, `losskit.kl_divergence` keeps the digits that log-probabilities of close
    distributions lose.

    >>> kl_div(tensor([[0.5, 0.5]]).log(), tensor([[1.0, 0.0]]), reduction="batchmean")
    tensor(0.6931)

    Args:
        input: Log-probabilities.
        target: Probabilities, which broadcast to the input's shape.
        size_average, reduce: Deprecated forms of `reduction`.
        reduction: "batchmean" for the mean divergence of the rows, or "mean", "sum" or "none".
        log_target: Whether the target holds logarithms too.
    """
    if reduction == "mean" and size_average is reduce is None and not torch.compiler.is_compiling():
        warnings.warn(
            "reduction: 'mean' divides by the number of classes too. For the mean KL divergence, "
            "use reduction='batchmean'",
            stacklevel=2,
        )
    reduction, normalizer = reduction_of(size_average, reduce, reduction), None
    with _rules.raising():
        _checks.choice("reduction", reduction, ("batchmean", "mean", "sum", "none"))
    if reduction == "batchmean":
        reduction, normalizer = "mean", batch_normalizer(input)
    options = options_of(_definitions.KL_DIV, log_target=log_target)
    call = Call(_definitions.KL_DIV, options, reduction)
    return evaluate(call, (input, expanded_target(target, input), None, None, normalizer))


def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The logistic loss, ln(1 + e^(-target input)).

    >>> soft_margin_loss(tensor([20.0]), tensor([1.0]))
    tensor(2.0612e-09)

    Args:
        input: Scores.
        target: 1 or -1, which broadcast to the input's shape.
        size_average, reduce: Deprecated forms of `reduction`.
        reduction: "mean", "sum" or "none".
    """
    call = Call(_definitions.SOFT_MARGIN, (), reduction_of(size_average, reduce, reduction))
    return evaluate(call, (input, expanded_target(target, input), None, None, None))
