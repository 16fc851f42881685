"""A small dense network, trained by losskit's own kernels."""

from losskit._cpu.forking import compiling

with compiling:
    # It imports Numba, which an interrupt would leave half set up.
    from losskit._cpu.network import launch as _launch  # noqa: F401

from losskit.nn.model import Model
from losskit.nn.model_file import load, save
from losskit.nn.network import Network
from losskit.nn.settings import Settings
from losskit.nn.trainer import DivergedError
from losskit.nn.training import History, train
from losskit.tables.encoding import Category, Number, Target

__all__ = [
    "Category",
    "DivergedError",
    "History",
    "Model",
    "Network",
    "Number",
    "Settings",
    "Target",
    "load",
    "save",
    "train",
]
