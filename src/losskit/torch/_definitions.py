"""Our losses under PyTorch's conventions, and the program and precision for a call's tensors."""

from dataclasses import replace

import torch
from torch import Tensor

from losskit._call import Call
from losskit._definition.base import Definition, Wanted
from losskit._definition.classwise import ClassLoss
from losskit._expr.program import Bound, Program
from losskit._loss import Loss
from losskit._types import Precision
from losskit.losses.binary_cross_entropy_with_logits import binary_cross_entropy_with_logits
from losskit.losses.bounded_binary_cross_entropy import bounded_binary_cross_entropy
from losskit.losses.cross_entropy import cross_entropy
from losskit.losses.focal_loss_with_logits import focal_loss_with_logits
from losskit.losses.huber import huber
from losskit.losses.kl_term import kl_term
from losskit.losses.mae import mae
from losskit.losses.mse import mse
from losskit.losses.poisson_nll import poisson_nll
from losskit.losses.smooth_l1 import smooth_l1
from losskit.losses.soft_margin import soft_margin
from losskit.torch._tensors import epsilon_of


def _drop_in(
    loss: Loss[...], name: str, mean_is_weighted: bool = False, checks_target: bool = False
) -> Definition:
    """PyTorch mostly takes any target, and programs mask out such as -1 afterwards."""
    changes = {"mean_is_weighted": mean_is_weighted, "checks_target": checks_target}
    return replace(loss.definition, name=f"losskit.torch.{name}", is_drop_in=True, **changes)  # type: ignore[arg-type]


CROSS_ENTROPY = _drop_in(cross_entropy, "cross_entropy", mean_is_weighted=True)
MSE = _drop_in(mse, "mse_loss", mean_is_weighted=True)
L1 = _drop_in(mae, "l1_loss", mean_is_weighted=True)
HUBER = _drop_in(huber, "huber_loss")
BCE = _drop_in(bounded_binary_cross_entropy, "binary_cross_entropy", checks_target=True)
BCE_WITH_LOGITS = _drop_in(binary_cross_entropy_with_logits, "binary_cross_entropy_with_logits")
FOCAL = _drop_in(focal_loss_with_logits, "sigmoid_focal_loss")
SMOOTH_L1 = _drop_in(smooth_l1, "smooth_l1_loss")
POISSON_NLL = _drop_in(poisson_nll, "poisson_nll_loss")
KL_DIV = _drop_in(kl_term, "kl_div")
SOFT_MARGIN = _drop_in(soft_margin, "soft_margin_loss")


def program_for(
    call: Call, input: Tensor, target: Tensor, wanted: Wanted = "loss"
) -> Bound[Program]:
    if not call.definition.has_classes:
        return call.bind(wanted)
    classes, is_labelled = input.shape[call.axis], target.shape != input.shape
    epsilons = epsilon_of(input.dtype), epsilon_of(target.dtype)
    return call.bind(wanted, ClassLoss.rows(classes, is_labelled, *epsilons))


def precision_of(call: Call, input: torch.dtype, target: torch.dtype) -> Precision:
    is_rounded = target in (torch.int32, torch.int64) and call.rounds_targets(is_integer=True)
    is_wide = torch.float64 in (input, target) or not input.is_floating_point
    return call.precision(not (is_rounded or is_wide))
