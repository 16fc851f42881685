from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from losskit import _checks
from losskit._trainable import LossChoice


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to train. `docs/networks.md` explains each field."""

    loss: LossChoice = None
    loss_options: Mapping[str, Any] | None = field(default=None, hash=False)
    optimizer: str = "adam"
    learning_rate: float = 0.001
    batch_size: int = 32
    epochs: int = 200
    patience: int = 20
    weight_decay: float = 0.0
    momentum: float = 0.0
    nesterov: bool = False
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    shuffle: bool = True
    seed: int | None = 0

    def __post_init__(self) -> None:
        _checks.choice("optimizer", self.optimizer, ("adam", "sgd"))
        _checks.number("weight_decay", self.weight_decay)
        for name in ("learning_rate", "epsilon"):
            _checks.positive(name, getattr(self, name))
        for name in ("batch_size", "epochs", "patience"):
            _checks.count(name, getattr(self, name))
        for name in ("momentum", "beta_1", "beta_2"):
            if _checks.number(name, getattr(self, name), high=1) == 1:
                raise ValueError(f"{name} is 1, but must be below 1")
