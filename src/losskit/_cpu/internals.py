"""Numba's undocumented names. Each has a slower, public fallback, in case a release drops it."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, ParamSpec, TypeVar

import numba
from numba.extending import intrinsic

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_gone: set[str] = set()


def probed(
    name: str,
    use: Callable[_Arguments, _Result],
    *arguments: _Arguments.args,
    **options: _Arguments.kwargs,
) -> _Result | None:
    """Call `use`, which relies on Numba's `name`. If that has gone, warn once and return None."""
    if name not in _gone:
        try:
            return use(*arguments, **options)
        except (ImportError, AttributeError, TypeError) as error:
            _gone.add(name)
            warnings.warn(
                f"Numba {numba.__version__} has changed its {name} ({error}). Results are right, "
                "but losskit is slower until you update it or install an older Numba.",
                RuntimeWarning,
                stacklevel=2,
            )
    return None


@cache
def target_context() -> Any:
    """The `context` that Numba passes to code generators, for use outside them."""
    return probed("cpu_target", _registered_context) or _captured_context()


def _registered_context() -> Any:
    from numba.core.registry import cpu_target

    return cpu_target.target_context


def _captured_context() -> Any:
    contexts = []

    @intrinsic
    def capture(_typing: Any) -> Any:
        def lower(context: Any, *_: Any) -> Any:
            contexts.append(context)
            return context.get_dummy_value()

        return numba.void(), lower

    numba.njit(numba.void())(lambda: capture())
    return contexts[0]


@cache
def lean_options() -> dict[str, bool]:
    """Options that leave out reference counts and a C wrapper, neither of which kernels need."""
    return probed("compiler options", _lean_options) or {}


def _lean_options() -> dict[str, bool]:
    from numba.core.cpu import CPUTargetOptions

    options = {"_nrt": False, "no_cfunc_wrapper": True}
    for name in options:
        getattr(CPUTargetOptions, name)
    return options
