"""A small dense network, trained by losskit's own kernels."""

from losskit.nn.model import Model
from losskit.nn.model_file import load, save
from losskit.nn.network import Network
from losskit.nn.settings import Settings
from losskit.nn.trainer import DivergedError
from losskit.nn.training import History, train

__all__ = ["DivergedError", "History", "Model", "Network", "Settings", "load", "save", "train"]
