"""Exact, fast loss functions and their gradients."""

from importlib import import_module
from typing import TYPE_CHECKING

from losskit import ops
from losskit._loss import Loss, custom_loss
from losskit._numpy.activations import log_softmax, logsumexp, sigmoid, softmax
from losskit.losses.binary_cross_entropy import binary_cross_entropy
from losskit.losses.binary_cross_entropy_with_logits import binary_cross_entropy_with_logits
from losskit.losses.cross_entropy import cross_entropy
from losskit.losses.cross_entropy_with_probs import cross_entropy_with_probs
from losskit.losses.focal_loss_with_logits import focal_loss_with_logits
from losskit.losses.hinge_loss import hinge_loss
from losskit.losses.huber import huber
from losskit.losses.kl_divergence import kl_divergence
from losskit.losses.log_cosh import log_cosh
from losskit.losses.mae import mae
from losskit.losses.mse import mse
from losskit.losses.poisson_loss import poisson_loss
from losskit.losses.quantile_loss import quantile_loss
from losskit.losses.softmax_focal_loss import softmax_focal_loss
from losskit.losses.tweedie_loss import tweedie_loss

if TYPE_CHECKING:
    from losskit.scoring.arrays import score
else:

    def __getattr__(name: str) -> object:
        """Scoring takes a third of the import's time, and most programs never use it."""
        if name not in ("score", "scoring"):
            raise AttributeError(f"module 'losskit' has no attribute {name!r}")
        globals()["score"] = import_module("losskit.scoring.arrays").score
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), "score"})


__all__ = [
    "Loss",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "cross_entropy_with_probs",
    "custom_loss",
    "focal_loss_with_logits",
    "hinge_loss",
    "huber",
    "kl_divergence",
    "log_cosh",
    "log_softmax",
    "logsumexp",
    "mae",
    "mse",
    "ops",
    "poisson_loss",
    "quantile_loss",
    "score",
    "sigmoid",
    "softmax",
    "softmax_focal_loss",
    "tweedie_loss",
]
