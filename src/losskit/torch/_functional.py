"""The public functions. Each has the signature of PyTorch's, or of torchvision's."""

import operator
import sys
import warnings
from typing import Any

import torch
from torch import Tensor

from losskit import _checks
from losskit._call import Call
from losskit._definition.base import Definition
from losskit._definition.options import ARRAY, Options
from losskit.torch import _definitions, _rules
from losskit.torch._routes import evaluate


def reduction_of(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """Translate the spellings that PyTorch has deprecated, and warn as it does."""
    if size_average is None and reduce is None:
        if reduction != "elementwise_mean":
            return reduction
        deprecated, reduction = "reduction='elementwise_mean' is", "mean"
    else:
        deprecated = "size_average and reduce are"
        reduction = "mean" if size_average is None or size_average else "sum"
        reduction = reduction if reduce is None or reduce else "none"
    if not torch.compiler.is_compiling():
        warnings.warn(f"{deprecated} deprecated: use reduction='{reduction}'", stacklevel=3)
    return reduction


def _is_vector(given: Any) -> bool:
    return isinstance(given, Tensor) and given.ndim == 1


def as_normalizer(given: Any) -> Tensor | None:
    if given is None or isinstance(given, Tensor):
        return given
    if torch.compiler.is_compiling():
        # This form does not compile anew for every value.
        return torch.ones((), dtype=torch.float64, device="cpu") * given
    with _rules.raising():
        given = _checks.number("normalizer", given)
    return torch.scalar_tensor(given, dtype=torch.float64, device="cpu")


def options_of(loss: Definition, **given: Any) -> Options:
    try:
        return (loss.checked if torch.compiler.is_compiling() else loss.checked_once)(given).options
    except ValueError as error:
        raise _rules.InputError(*error.args) from None


def class_call(
    reduction: str,
    ignore_index: int,
    class_weight: Tensor | None,
    smoothing: float,
    z_loss: float,
    softcap: float | None,
    axis: int = 1,
) -> Call:
    loss, ignore_index = _definitions.CROSS_ENTROPY, operator.index(ignore_index)
    options = loss.defaults.options
    if not (
        type(smoothing) is type(z_loss) is float and smoothing == z_loss == 0 and softcap is None
    ):
        options = options_of(loss, label_smoothing=smoothing, z_loss=z_loss, softcap=softcap)
    call = Call(loss, options, reduction, axis, ignore_index)
    return call if class_weight is None else call.with_option("class_weight", ARRAY)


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
    """Cross-entropy of softmax(input) along axis 1, as `torch.nn.functional.cross_entropy`.

    `z_loss` adds that multiple of logsumexp^2. `softcap` first turns each logit into
    cap * tanh(logit / cap). `sample_weight` multiplies each sample's loss and its part in a mean's
    divisor, and 0 skips it. `normalizer` replaces that divisor.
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
    """Binary cross-entropy of probabilities. As in PyTorch, each logarithm is at least -100."""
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
    """Binary cross-entropy of sigmoid(input). `pos_weight` multiplies the cost of a missed yes."""
    loss = _definitions.BCE_WITH_LOGITS
    call = Call(loss, loss.defaults.options, reduction_of(size_average, reduce, reduction))
    call = call if pos_weight is None else call.with_option("pos_weight", ARRAY)
    return evaluate(call, (input, target, weight, pos_weight, None))


def sigmoid_focal_loss(
    inputs: Tensor, targets: Tensor, alpha: float = 0.25, gamma: float = 2, reduction: str = "none"
) -> Tensor:
    """Binary cross-entropy of logits, times (probability of a miss)^gamma, as in torchvision.

    `alpha` weighs yes by alpha and no by 1 - alpha. -1 weighs both alike.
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
    """The squared error. A weighted mean divides by the total weight."""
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
    """The absolute error. A weighted mean divides by the total weight."""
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
    """Half the squared error within `delta` of the target, and a straight line beyond.

    As in PyTorch, a weighted mean divides by the number of elements.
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
    """error^2 / (2 beta) within `beta` of the target, and |error| - beta / 2 beyond."""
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
    """mean - target ln(mean), where the input is ln(mean), or without `log_input` the mean.

    `eps` is then added inside the logarithm. `full` adds Stirling's approximation of ln(target!).
    """
    options = options_of(_definitions.POISSON_NLL, log_input=log_input, full=full, eps=eps)
    call = Call(_definitions.POISSON_NLL, options, reduction_of(size_average, reduce, reduction))
    return evaluate(call, (input, _expanded(target, input), None, None, None))


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target (ln(target) - input), for an input of log-probabilities.

    `reduction="batchmean"` gives the mean KL divergence of the rows. If you have logits,
    `losskit.kl_divergence` keeps the digits that log-probabilities of close distributions lose.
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
        reduction, normalizer = "mean", _batch_size(input)
    options = options_of(_definitions.KL_DIV, log_target=log_target)
    call = Call(_definitions.KL_DIV, options, reduction)
    return evaluate(call, (input, _expanded(target, input), None, None, normalizer))


def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The logistic loss, ln(1 + e^(-target input)), for targets of 1 and -1."""
    call = Call(_definitions.SOFT_MARGIN, (), reduction_of(size_average, reduce, reduction))
    return evaluate(call, (input, _expanded(target, input), None, None, None))


# These two need shapes, which `torch.fx` does not have while it traces.
@torch.fx.wrap
def _expanded(target: Tensor, input: Tensor) -> Tensor:
    """A target that broadcasts to the input's shape, such as one prior for all rows, at that shape.

    This is for the losses in which PyTorch broadcasts without a warning.
    """
    if not (isinstance(target, Tensor) and isinstance(input, Tensor)) or input.is_nested:
        return target
    if target.shape == input.shape or target.ndim > input.ndim:
        return target
    lengths = zip(target.shape, input.shape[input.ndim - target.ndim :], strict=True)
    return target.expand_as(input) if all(n == 1 or n == m for n, m in lengths) else target


@torch.fx.wrap
def _batch_size(input: Tensor) -> Tensor | None:
    return as_normalizer(input.size(0)) if isinstance(input, Tensor) and input.ndim else None
