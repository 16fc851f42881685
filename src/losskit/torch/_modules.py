"""The losses as modules. They extend PyTorch's, so they keep its arguments and saved state."""

from torch import Tensor, nn

from losskit.torch import _functional


class CrossEntropyLoss(nn.CrossEntropyLoss):
    """See `cross_entropy`."""

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        *,
        z_loss: float = 0.0,
        softcap: float | None = None,
    ) -> None:
        super().__init__(weight, size_average, ignore_index, reduce, reduction, label_smoothing)
        self.z_loss, self.softcap = z_loss, softcap

    def forward(
        self,
        input: Tensor,
        target: Tensor,
        *,
        sample_weight: Tensor | None = None,
        normalizer: float | Tensor | None = None,
    ) -> Tensor:
        return _functional.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
            z_loss=self.z_loss,
            softcap=self.softcap,
            sample_weight=sample_weight,
            normalizer=normalizer,
        )


class BCELoss(nn.BCELoss):
    """See `binary_cross_entropy`."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return _functional.binary_cross_entropy(
            input, target, self.weight, reduction=self.reduction
        )


class BCEWithLogitsLoss(nn.BCEWithLogitsLoss):
    """See `binary_cross_entropy_with_logits`."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return _functional.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class SigmoidFocalLoss(nn.Module):
    """See `sigmoid_focal_loss`."""

    def __init__(self, alpha: float = 0.25, gamma: float = 2, reduction: str = "none") -> None:
        super().__init__()
        self.alpha, self.gamma, self.reduction = alpha, gamma, reduction

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return _functional.sigmoid_focal_loss(
            inputs, targets, self.alpha, self.gamma, self.reduction
        )


class MSELoss(nn.MSELoss):
    """See `mse_loss`."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return _functional.mse_loss(input, target, reduction=self.reduction)


class L1Loss(nn.L1Loss):
    """See `l1_loss`."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return _functional.l1_loss(input, target, reduction=self.reduction)


class HuberLoss(nn.HuberLoss):
    """See `huber_loss`."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return _functional.huber_loss(input, target, self.reduction, self.delta)


class SmoothL1Loss(nn.SmoothL1Loss):
    """See `smooth_l1_loss`."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return _functional.smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class PoissonNLLLoss(nn.PoissonNLLLoss):
    """See `poisson_nll_loss`."""

    def forward(self, log_input: Tensor, target: Tensor) -> Tensor:
        return _functional.poisson_nll_loss(
            log_input, target, self.log_input, self.full, eps=self.eps, reduction=self.reduction
        )


class KLDivLoss(nn.KLDivLoss):
    """See `kl_div`."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return _functional.kl_div(
            input, target, reduction=self.reduction, log_target=self.log_target
        )


class SoftMarginLoss(nn.SoftMarginLoss):
    """See `soft_margin_loss`."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return _functional.soft_margin_loss(input, target, reduction=self.reduction)
