"""Skip what needs an optional package that is not installed."""

import os
import re
import tomllib
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

_PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
_OPTIONAL_MODULES = {
    re.match(r"[\w-]+", requirement)[0].replace("scikit-learn", "sklearn")
    for requirements in _PROJECT["project"]["optional-dependencies"].values()
    for requirement in requirements
}

# Test processes share the cores, which spinning threads would take from one another.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

if find_spec("torch"):
    import torch

    # Triton reads this when it is first imported.
    if not torch.cuda.is_available():
        os.environ.setdefault("TRITON_INTERPRET", "1")


@contextmanager
def _skipping_absent_packages():
    try:
        yield
    except (ModuleNotFoundError, pytest.Collector.CollectError) as error:
        cause = error if isinstance(error, ModuleNotFoundError) else error.__cause__
        missing = isinstance(cause, ModuleNotFoundError) and cause.name
        if missing in _OPTIONAL_MODULES and not find_spec(missing):
            pytest.skip(f"{missing} is not installed", allow_module_level=True)
        raise


class _Module(pytest.Module):
    def collect(self):
        with _skipping_absent_packages():
            return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return _Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with _skipping_absent_packages():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    with _skipping_absent_packages():
        return (yield)
