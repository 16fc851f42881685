"""The softmax focal loss and the divergences, as users of PyTorch and JAX write them.

Each peer takes the prediction, the target and the loss's options, and gives the mean.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
import torch.nn.functional as F


def torch_focal(x: Any, labels: Any, gamma: float = 2.0) -> Any:
    entropy = F.cross_entropy(x, labels, reduction="none")
    return ((1 - torch.exp(-entropy)) ** gamma * entropy).mean()


def jax_focal(x: Any, labels: Any, gamma: float = 2.0) -> Any:
    entropy = optax.softmax_cross_entropy_with_integer_labels(x, labels)
    return ((1 - jnp.exp(-entropy)) ** gamma * entropy).mean()


def torch_divergence(x: Any, teacher: Any, beta: float = 0.0) -> Any:
    def kl(log_p: Any, log_q: Any) -> Any:
        return F.kl_div(log_q, log_p, reduction="batchmean", log_target=True)

    return _divergence(kl, torch.logaddexp, x.log_softmax(-1), teacher.log_softmax(-1), beta)


def jax_divergence(x: Any, teacher: Any, beta: float = 0.0) -> Any:
    def kl(log_p: Any, log_q: Any) -> Any:
        return optax.losses.kl_divergence_with_log_targets(log_q, log_p).mean()

    return _divergence(kl, jnp.logaddexp, jax.nn.log_softmax(x), jax.nn.log_softmax(teacher), beta)


def _divergence(kl: Any, logaddexp: Any, log_s: Any, log_t: Any, beta: float) -> Any:
    if beta in (0, 1):
        return kl(log_s, log_t) if beta else kl(log_t, log_s)
    log_m = logaddexp(log_t + math.log(beta), log_s + math.log1p(-beta))
    return beta * kl(log_t, log_m) + (1 - beta) * kl(log_s, log_m)


def labels(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return random.integers(shape[1], size=shape[0])


def teacher_logits(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return 3 * random.standard_normal(shape, np.float32)


_SHAPES = (10_000, 10), (100, 1000), (4096, 1000), (256, 50_257)
# The fields of `new_losses.Case`.
CASES = [
    ("softmax_focal_loss", {}, labels, torch_focal, jax_focal, _SHAPES),
    *(
        ("kl_divergence", {"beta": beta}, teacher_logits, torch_divergence, jax_divergence, _SHAPES)
        for beta in (0.0, 1.0, 0.5)
    ),
]
