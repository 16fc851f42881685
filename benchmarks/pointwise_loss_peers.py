"""The pointwise losses of new_losses.py, as users of PyTorch and JAX write them.

Each takes the prediction, the target and the loss's options, and gives the mean.
"""

import math
from typing import Any

import jax.numpy as jnp
import optax
import torch
import torch.nn.functional as F
from jax.scipy.special import xlogy


def torch_quantile(x: Any, t: Any, quantile: float) -> Any:
    error = t - x
    return torch.maximum(quantile * error, (quantile - 1) * error).mean()


def jax_quantile(x: Any, t: Any, quantile: float) -> Any:
    error = t - x
    return jnp.maximum(quantile * error, (quantile - 1) * error).mean()


def torch_log_cosh(x: Any, t: Any) -> Any:
    error = x - t
    return (error + F.softplus(-2 * error)).mean() - math.log(2)


def jax_log_cosh(x: Any, t: Any) -> Any:
    return optax.log_cosh(x, t).mean()


def torch_poisson(x: Any, t: Any) -> Any:
    return F.poisson_nll_loss(x, t) + (torch.xlogy(t, t) - t).mean()


def jax_poisson(x: Any, t: Any) -> Any:
    return (jnp.exp(x) - t * x + xlogy(t, t) - t).mean()


def torch_tweedie(x: Any, t: Any, power: float) -> Any:
    return _tweedie(torch.exp, x, t, power)


def jax_tweedie(x: Any, t: Any, power: float) -> Any:
    return _tweedie(jnp.exp, x, t, power)


def _tweedie(exp: Any, x: Any, t: Any, power: float) -> Any:
    a, b = 1 - power, 2 - power
    return (t**b / (a * b) - t * exp(a * x) / a + exp(b * x) / b).mean()


def torch_hinge(x: Any, t: Any) -> Any:
    return F.relu(1 - (2 * t - 1) * x).mean()


def jax_hinge(x: Any, t: Any) -> Any:
    return optax.hinge_loss(x, 2 * t - 1).mean()
