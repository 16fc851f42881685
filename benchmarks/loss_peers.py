"""Each loss as losskit, PyTorch and JAX compute it: value and a freshly allocated gradient."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
import torch.nn.functional as F
from timing import Call

import losskit as lk

PEERS = ("PyTorch", "torch.compile", "JAX")
TORCH_NAMES = {"mse": "mse_loss", "mae": "l1_loss", "huber": "huber_loss"}


@dataclass
class Case:
    loss: str
    shape: tuple[int, ...]
    dtype: str = "float32"
    # Any of "soft targets", "smoothing", "class weights", "sample weights", "column weights",
    # "confident", "masked", "Fortran order" and "sliced".
    variant: str = ""
    axis: int = -1

    def __str__(self) -> str:
        notes = [self.variant, self.dtype * (self.dtype != "float32")]
        notes.append(f"axis {self.axis}" * (self.axis != -1))
        shape = " x ".join(f"{length:,}" for length in self.shape)
        return ", ".join(filter(None, [f"`{self.loss}` {shape}", *notes]))


def _arrays(case: Case) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Generated predictions, targets and weights."""
    random = np.random.default_rng(0)
    prediction = 3 * random.standard_normal(case.shape, case.dtype)
    if case.loss.startswith("cross_entropy"):
        classes = case.shape[case.axis]
        target = random.integers(classes, size=np.delete(case.shape, case.axis))
        weight_shape = classes if case.variant == "class weights" else target.shape
        if case.variant == "soft targets":
            target = lk.softmax(random.standard_normal(case.shape, case.dtype), case.axis)
        if case.loss.endswith("probs"):
            prediction = lk.softmax(prediction, case.axis)
    else:
        target = random.standard_normal(case.shape, case.dtype)
        weight_shape = case.shape if case.variant == "sample weights" else case.shape[-1]
        if case.loss not in ("mse", "mae", "huber"):
            target = (target > 0).astype(case.dtype)
        if case.loss == "binary_cross_entropy":
            prediction = lk.sigmoid(prediction / 3)
    if case.variant == "confident":
        prediction *= 20
    elif case.variant == "masked":
        prediction[:, 1::2], target = -np.inf, target & -2
    elif case.variant == "Fortran order":
        prediction = np.asfortranarray(prediction)
    elif case.variant == "sliced":
        prediction = np.pad(prediction, [(0, 0), (0, 3)])[:, :-3]
    return prediction, target, random.uniform(0.5, 2, weight_shape).astype(case.dtype)


def _losskit(case: Case, prediction: Any, target: Any, weight: Any) -> Call:
    options = {
        "class weights": {"class_weight": weight},
        "sample weights": {"weight": weight},
        "column weights": {"weight": weight},
        "smoothing": {"label_smoothing": 0.1},
    }.get(case.variant, {})
    if case.axis != -1:
        options["axis"] = case.axis
    return functools.partial(getattr(lk, case.loss).value_and_grad, prediction, target, **options)


def _torch_loss(case: Case, x: Any, y: Any, weight: Any) -> Any:
    if case.variant in ("sample weights", "column weights"):
        losses = getattr(F, TORCH_NAMES.get(case.loss, case.loss))(x, y, reduction="none")
        return (losses * weight).mean() / weight.mean()
    if case.loss == "cross_entropy":
        return F.cross_entropy(
            x,
            y,
            weight=weight if case.variant == "class weights" else None,
            label_smoothing=0.1 * (case.variant == "smoothing"),
        )
    if case.loss == "cross_entropy_with_probs":
        return -x.gather(1, y[:, None]).log().mean()
    if case.loss == "focal_loss_with_logits":
        p = x.sigmoid()
        miss = y * (1 - p) + (1 - y) * p
        return (miss**2 * F.binary_cross_entropy_with_logits(x, y, reduction="none")).mean()
    return getattr(F, TORCH_NAMES.get(case.loss, case.loss))(x, y)


def _jax_losses(case: Case, x: Any, y: Any) -> Any:
    if case.loss == "cross_entropy":
        if case.variant == "smoothing":
            y = optax.smooth_labels(jax.nn.one_hot(y, x.shape[-1], dtype=x.dtype), 0.1)
        if y.shape == x.shape:
            return optax.softmax_cross_entropy(x, y, axis=case.axis)
        return optax.softmax_cross_entropy_with_integer_labels(x, y, axis=case.axis)
    return {
        "mse": optax.squared_error,
        "mae": lambda x, y: jnp.abs(x - y),
        "huber": optax.huber_loss,
        "binary_cross_entropy": lambda p, y: -y * jnp.log(p) - (1 - y) * jnp.log1p(-p),
        "binary_cross_entropy_with_logits": optax.sigmoid_binary_cross_entropy,
        "focal_loss_with_logits": optax.sigmoid_focal_loss,
        "cross_entropy_with_probs": lambda p, y: -jnp.log(jnp.take_along_axis(p, y[:, None], 1)),
    }[case.loss](x, y)


def _jax_loss(case: Case, x: Any, y: Any, weight: Any) -> Any:
    losses = _jax_losses(case, x, y)
    if not case.variant.endswith("weights"):
        return losses.mean()
    weights = weight[y] if case.variant == "class weights" else weight
    return (losses * weights).mean() / weights.mean()


def contenders(case: Case) -> dict[str, Call]:
    arrays = _arrays(case)
    peers = (functools.partial(loss, case) for loss in (_torch_loss, _jax_loss))
    return checked_calls(str(case), _losskit(case, *arrays), *peers, arrays)


def checked_calls(
    case: str, ours: Call, eager: Any, in_jax: Any, arrays: Sequence[np.ndarray]
) -> dict[str, Call]:
    """Warmed-up calls that have been checked to agree. Peers get arrays of their own kind."""
    tensors = [torch.from_numpy(array) for array in arrays]
    tensors[0].requires_grad_()
    jax.config.update("jax_enable_x64", arrays[0].dtype == "float64")
    device_arrays = [jnp.asarray(array) for array in arrays]
    jitted = jax.jit(jax.value_and_grad(in_jax))
    torch.compiler.reset()

    def with_autograd(loss: Any) -> tuple[Any, Any]:
        value = loss(*tensors)
        return value.detach(), torch.autograd.grad(value, tensors[0])[0]

    def with_jax() -> tuple[Any, Any]:
        value, gradient = jitted(*device_arrays)
        return value, gradient.block_until_ready()

    calls: dict[str, Any] = {
        "losskit": ours,
        "PyTorch": functools.partial(with_autograd, eager),
        "torch.compile": functools.partial(with_autograd, torch.compile(eager, dynamic=False)),
        "JAX": with_jax,
    }
    value, gradient = calls["losskit"]()
    for peer in PEERS:
        peer_value, peer_gradient = map(np.asarray, calls[peer]())
        # Peers add up in float32 and subtract from 1, so they cannot be held to losskit's bound.
        assert abs(peer_value / value - 1) < 1e-3, (case, peer)
        assert np.abs(peer_gradient - gradient).max() < 1e-3 * np.abs(gradient).max(), (case, peer)
    return calls | {"copy": arrays[0].copy}
