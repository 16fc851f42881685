"""Train one network on a dataset, and score it on the held-out rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from losskit import nn
from losskit.experiments.baselines import constant_guess, linear_model
from losskit.experiments.dataset import Dataset
from losskit.experiments.measures import Measures, measure

# Small tables get many epochs and large ones few, so that time grows no faster than the rows.
_MOST_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 200_000, 20, 2000
_PATIENCE_STEPS, _LEAST_PATIENCE = 1500, 4


@dataclass(frozen=True)
class Fit:
    model: nn.Model
    settings: nn.Settings
    history: nn.History
    # For "holdout", "linear" and "constant". Empty if no rows were held out.
    scores: dict[str, Measures]


def new_network(dataset: Dataset, hidden: Sequence[int], activation: str, seed: int) -> nn.Network:
    output, units = dataset.target.output
    return nn.Network(
        [dataset.training.inputs.shape[1], *hidden, units], activation, output, seed=seed
    )


def default_settings(dataset: Dataset, batch_size: int | None, optimizer: str) -> nn.Settings:
    rows = len(dataset.training.truth)
    batch_size = batch_size or (32 if rows < 50_000 else 256)
    steps = math.ceil(rows / batch_size)
    return nn.Settings(
        optimizer=optimizer,
        learning_rate=0.001 if optimizer == "adam" else 0.03,
        batch_size=batch_size,
        epochs=min(max(_MOST_STEPS // steps, _FEWEST_EPOCHS), _MOST_EPOCHS),
        patience=max(_PATIENCE_STEPS // steps, _LEAST_PATIENCE),
        # As a prior on the weights would: the more rows, the less it holds them back.
        weight_decay=min(2 / rows, 0.01),
    )


def fit(
    dataset: Dataset,
    network: nn.Network,
    settings: nn.Settings,
    on_epoch: Callable[[nn.History], object],
) -> Fit:
    target, is_validation = dataset.target, dataset.validation
    inputs, targets = dataset.training.inputs, target.encode(dataset.training.truth)
    validation = (inputs[is_validation], targets[is_validation]) if is_validation.any() else None
    rows = ~is_validation
    history = nn.train(
        network, inputs[rows], targets[rows], settings, validation=validation, on_epoch=on_epoch
    )
    scores = {}
    if dataset.holdout is not None:
        contenders = {
            "holdout": network,
            "linear": linear_model(dataset),
            "constant": constant_guess(dataset),
        }
        scores = {name: measure(each, target, dataset.holdout) for name, each in contenders.items()}
    return Fit(
        nn.Model(network, dataset.features, target, dataset.decimal_commas),
        settings,
        history,
        scores,
    )
