"""Any loss as an objective for XGBoost and LightGBM.

`BoostingRegressor` and `BoostingClassifier` see to the start and the link too. `objective` is the
bare callable, for the libraries' own interfaces.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from losskit._extras import require
from losskit.boosting._objective import Objective, objective

if TYPE_CHECKING:
    from losskit.boosting._estimators import BoostingClassifier, BoostingRegressor

__all__ = ["BoostingClassifier", "BoostingRegressor", "Objective", "objective"]


def __getattr__(name: str) -> object:
    """Only the estimators need scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require(f"{__name__}.{name}", "sklearn", "sklearn")
    return getattr(import_module(f"{__name__}._estimators"), name)
