"""Say how to install what an optional part needs."""

from importlib.util import find_spec


def require(feature: str, extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise ModuleNotFoundError(
                f'{feature} needs {module}: in a clone of losskit, run pip install ".[{extra}]"',
                name=module,
            )
