"""Results stay right, with one warning, when an undocumented name of Numba's has gone."""

import pytest
from test_processes import run

# Numba needs these names itself, so they go only while losskit probes them.
SCRIPT = """
    import warnings
    from losskit._cpu import internals

    def probed(name, use, *arguments, real=internals.probed):
        return real(name, (lambda *_: None.gone) if name in {names} else use, *arguments)

    internals.probed = probed
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            value, gradient = lk.mse.value_and_grad(x, 2 * x)
            np.testing.assert_allclose(value, np.mean(x.astype(float) ** 2), rtol=1e-6)
            np.testing.assert_allclose(gradient, -2 * x / len(x), rtol=1e-6)
        assert lk.mae(np.float16([1, 2]), np.float16([3, 6])) == 3
    print(*(sum(name in str(warning.message) for warning in caught) for name in {names}))
    print(len(caught))
"""


def check_without(names, cache):
    counts = run(SCRIPT.format(names=names), NUMBA_CACHE_DIR=str(cache))
    assert counts == ["1"] * len(names) + [str(len(names))]


def test_without_the_names_that_load_kernels(tmp_path):
    check_without([], tmp_path)
    check_without(["cpu_target", "compile results", "entry_point"], tmp_path)
    check_without(["loader"], tmp_path)


@pytest.mark.parametrize(
    "names", [["compiler options", "calling convention"], ["FunctionCache", "overloads"]]
)
def test_without_the_names_that_compile_kernels(names, tmp_path):
    check_without(names, tmp_path)


def test_kernels_are_written_for_the_processor_that_numba_compiles_for():
    from losskit._cpu.internals import target_context
    from losskit._cpu.simd.processor import TARGET

    triple, name, features = target_context().codegen().magic_tuple()
    enabled = [
        {f for f in given if f.startswith("+")} for given in (features.split(","), TARGET[2])
    ]
    assert (triple, name, enabled[0]) == (*TARGET[:2], enabled[1])
