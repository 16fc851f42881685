"""Fixtures and helpers for the tests on JAX's arrays.

Compiling takes nearly all of their time. So by default XLA skips its machine-code optimisations,
and the longest sweeps leave out some rows. `LOSSKIT_TEST_ALL=1` runs everything as users do.
"""

import os

import jax
import pytest

from losskit._jax import kernels

RUNS_ALL = "LOSSKIT_TEST_ALL" in os.environ
_QUICK = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}


@pytest.fixture
def in_operators(monkeypatch):
    """As on a GPU, whatever the size."""
    monkeypatch.setattr(kernels, "serve", lambda *_: False)


@pytest.fixture(autouse=True)
def strictly():
    """As in programs that forbid implicit broadcasts."""
    with jax.numpy_rank_promotion("raise"):
        yield


def run(function, *arguments):
    """Inside `jax.jit`, with NumPy's arrays for results."""
    lowered = jax.jit(lambda *given: function(*given)).lower(*arguments)
    try:
        compiled = lowered.compile({} if RUNS_ALL else _QUICK)
    except jax.errors.JaxRuntimeError:
        # This release of XLA lacks one of the options.
        compiled = lowered.compile()
    return jax.device_get(compiled(*arguments))


def calls_a_kernel(function, *arguments):
    return "custom_call @losskit" in jax.jit(function).lower(*arguments).as_text()
