"""Train a network on a dataset, and score it on held-out rows or by cross-validation."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, replace
from threading import Event

from losskit import nn
from losskit.experiments.baselines import constant_answers, constant_guess, linear_model
from losskit.experiments.chosen_loss import options_in_force, scaled_objective
from losskit.experiments.dataset import Dataset
from losskit.experiments.folds import Fold
from losskit.experiments.measures import Answers, held_out_answers
from losskit.experiments.scores import Scores
from losskit.nn.start import start_at

# Small tables get many epochs and large ones few, so that time grows no faster than the rows.
_MOST_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 200_000, 20, 2000
_PATIENCE_STEPS, _LEAST_PATIENCE = 1500, 4


@dataclass(frozen=True)
class Fit:
    model: nn.Model
    # With the loss's options in the target's own unit.
    settings: nn.Settings
    history: nn.History
    # For "holdout", "linear" and "constant". Empty if no rows were held out.
    scores: dict[str, Scores]


@dataclass(frozen=True)
class Recipe:
    """What the user has said about the network and its training."""

    hidden: Sequence[int]
    activation: str
    optimizer: str
    batch_size: int | None
    seed: int
    # Other fields of `nn.Settings`. Those that are None follow the number of rows.
    settings: Mapping[str, float | None]


def new_network(fold: Fold, hidden: Sequence[int], activation: str, seed: int) -> nn.Network:
    output, units = fold.target.output
    return nn.Network(
        [fold.training.inputs.shape[1], *hidden, units], activation, output, seed=seed
    )


def _settings(fold: Fold, recipe: Recipe) -> nn.Settings:
    rows = len(fold.training.truth)
    batch_size = recipe.batch_size or (32 if rows < 50_000 else 256)
    steps = math.ceil(rows / batch_size)
    defaults = nn.Settings(
        loss=fold.objective.name,
        loss_options=scaled_objective(fold.objective, fold.target).options,
        optimizer=recipe.optimizer,
        learning_rate=0.001 if recipe.optimizer == "adam" else 0.03,
        batch_size=batch_size,
        epochs=min(max(_MOST_STEPS // steps, _FEWEST_EPOCHS), _MOST_EPOCHS),
        patience=max(_PATIENCE_STEPS // steps, _LEAST_PATIENCE),
        # As a prior on the weights would: the more rows, the less it holds them back.
        weight_decay=min(2 / rows, 0.01),
        seed=recipe.seed,
    )
    given = {name: value for name, value in recipe.settings.items() if value is not None}
    return replace(defaults, **given)  # type: ignore[arg-type]


def _train(
    fold: Fold, recipe: Recipe, on_progress: Callable[[float], object]
) -> tuple[nn.Network, nn.Settings, nn.History]:
    network = new_network(fold, recipe.hidden, recipe.activation, recipe.seed)
    if fold.objective.loss.definition.measure:
        start_at(network, constant_guess(fold).biases[0])
    settings, is_validation = _settings(fold, recipe), fold.validation
    inputs, targets = fold.training.inputs, fold.target.encode(fold.training.truth)
    validation = (inputs[is_validation], targets[is_validation]) if is_validation.any() else None
    history = nn.train(
        network,
        inputs[~is_validation],
        targets[~is_validation],
        settings,
        validation=validation,
        on_epoch=lambda so_far: on_progress(len(so_far.loss) / settings.epochs),
    )
    return network, settings, history


def fit(dataset: Dataset, recipe: Recipe, on_progress: Callable[[int, int], object]) -> Fit:
    """`on_progress` hears the work done, and the work in all."""
    # The fraction done of the saved network, and then of each fold's.
    done, is_abandoned = [0.0] * (1 + len(dataset.cross_validation or ())), Event()

    def train(fold: Fold, place: int) -> tuple[nn.Network, nn.Settings, nn.History]:
        def advance(fraction: float) -> None:
            if is_abandoned.is_set():
                raise CancelledError
            done[place] = fraction
            on_progress(int(100 * sum(done)), 100 * len(done))

        trained = _train(fold, recipe, advance)
        advance(1)
        return trained

    def cross_validate() -> dict[str, list[Answers]]:
        answers: dict[str, list[Answers]] = {"holdout": [], "linear": []}
        for place, fold in enumerate(dataset.cross_validation or (), 1):
            answers["holdout"].append(held_out_answers(train(fold, place)[0], fold))
            answers["linear"].append(held_out_answers(linear_model(fold), fold))
        return answers

    # A small network trains on one core, which leaves another for the folds.
    with ThreadPoolExecutor(1) as pool:
        try:
            crossed = pool.submit(cross_validate)
            network, settings, history = train(dataset, 0)
            answers = crossed.result()
        finally:
            is_abandoned.set()
    if dataset.holdout and not dataset.cross_validation:
        contenders = {"holdout": network, "linear": linear_model(dataset)}
        answers = {name: [held_out_answers(each, dataset)] for name, each in contenders.items()}
    joined = {name: Answers.joined(parts) for name, parts in answers.items() if parts}
    if joined:
        joined["constant"] = constant_answers(dataset, joined["holdout"].truth)
    scores = {name: dataset.score(each) for name, each in joined.items()}
    model = nn.Model(network, dataset.features, dataset.target, dataset.decimal_commas)
    settings = replace(settings, loss_options=options_in_force(dataset.objective, dataset.target))
    return Fit(model, settings, history, scores)
