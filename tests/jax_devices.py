"""Run by test_jax.py: checks that need several devices, which JAX sets up as a process starts."""

from functools import partial

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from jax_cases import calls_a_kernel, run
from numpy.testing import assert_allclose

import losskit as lk

jax.config.update("jax_num_cpu_devices", 4)
random = np.random.default_rng(0)
X, LABELS = 10 * random.standard_normal((64, 16), "f4"), random.integers(-1, 16, size=64)
BINARY, WEIGHT = np.float32(random.random(X.shape) < 0.5), random.random(64, "f4")
OPTIONS = {"ignore_index": -1, "class_weight": random.random(16, "f4")}


def assert_close(actual, expected):
    jax.tree.map(partial(assert_allclose, rtol=1e-5, atol=1e-30), actual, expected)


def results(x, labels, binary, weight):
    return [
        lk.cross_entropy.value_and_grad(x, labels, weight=weight, **OPTIONS),
        lk.binary_cross_entropy_with_logits.grad_and_hessian(x, binary, weight=weight[:, None]),
        lk.log_softmax(x),
    ]


def by_jax(x, labels, binary, weight):
    def loss(x):
        return lk.cross_entropy(x, labels, weight=weight, **OPTIONS)

    per_example = jax.vmap(jax.grad(lk.binary_cross_entropy_with_logits))(x, binary)
    return jax.jvp(jax.grad(loss), (x,), (binary,)), per_example


EXPECTED = results(X, LABELS, BINARY, WEIGHT)
ON_ONE_DEVICE = run(by_jax, X, LABELS, BINARY, WEIGHT)

for kind in (AxisType.Auto, AxisType.Explicit):
    mesh = jax.make_mesh((2, 2), ("samples", "classes"), (kind, kind))
    both, rows = (NamedSharding(mesh, spec) for spec in (P("samples", "classes"), P("samples")))
    arrays = jax.device_put((X, LABELS, BINARY, WEIGHT), (both, rows, both, rows))
    with jax.set_mesh(mesh):
        assert_close(run(results, *arrays), EXPECTED)
        jax.tree.map(
            partial(assert_allclose, rtol=1e-4, atol=1e-8), run(by_jax, *arrays), ON_ONE_DEVICE
        )

    # Outside `jit`, results stay sharded and bad values raise.
    loss = partial(lk.cross_entropy.value_and_grad, ignore_index=-1)
    assert loss(*arrays[:2])[1].sharding.is_equivalent_to(both, 2)
    with pytest.raises(ValueError, match="but the prediction has classes 0 to 15"):
        loss(arrays[0], arrays[1] + 1)
    assert "all-gather" not in jax.jit(loss).lower(*arrays[:2]).compile().as_text()

# Shardings that tracing does not see.
mesh = jax.make_mesh((4,), ("samples",), (AxisType.Auto,))
rows = NamedSharding(mesh, P("samples"))
assert calls_a_kernel(lk.mse, X, BINARY)
assert not calls_a_kernel(jax.jit(lk.mse, in_shardings=rows), X, BINARY)


# Each device has its own targets for the same predictions.
@partial(jax.shard_map, mesh=mesh, in_specs=(P(), P("samples")), out_specs=P())
def mean_over_devices(x, binary):
    return jax.lax.pmean(lk.binary_cross_entropy_with_logits(x, binary), "samples")


value, gradient = lk.binary_cross_entropy_with_logits.value_and_grad(
    np.tile(X[:16], (4, 1)), BINARY
)
found = run(jax.value_and_grad(mean_over_devices), X[:16], BINARY)
assert_allclose(found[0], value, rtol=1e-5)
assert_allclose(found[1], gradient.reshape(4, 16, 16).sum(0), rtol=1e-5, atol=1e-9)

# A result lies where its inputs do.
third = jax.devices()[2]
assert lk.mse(jax.device_put(X, third), BINARY).devices() == {third}
assert not lk.softmax(jax.numpy.asarray(X)).committed
