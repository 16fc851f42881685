"""Train a network on a dataset, and score it on held-out rows or by cross-validation."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from losskit import nn
from losskit.experiments.baselines import constant_answers, linear_model
from losskit.experiments.dataset import Dataset
from losskit.experiments.folds import Fold
from losskit.experiments.measures import Answers
from losskit.experiments.scores import Scores
from losskit.nn.objectives import loss_name

# Small tables get many epochs and large ones few, so that time grows no faster than the rows.
_MOST_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 200_000, 20, 2000
_PATIENCE_STEPS, _LEAST_PATIENCE = 1500, 4


@dataclass(frozen=True)
class Fit:
    model: nn.Model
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
    loss: str | None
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
        loss=loss_name(fold.target.output[0], recipe.loss),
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
    total = 100 * (1 + len(dataset.cross_validation or ()))

    def train(fold: Fold, place: int) -> tuple[nn.Network, nn.Settings, nn.History]:
        return _train(fold, recipe, lambda done: on_progress(int(100 * (place + done)), total))

    network, settings, history = train(dataset, 0)
    answers: dict[str, list[Answers]] = {}
    for place, fold in enumerate(dataset.scored_folds(), 1):
        assert fold.holdout is not None
        contenders = {
            "holdout": network if fold is dataset else train(fold, place)[0],
            "linear": linear_model(fold),
        }
        for name, contender in contenders.items():
            answers.setdefault(name, []).append(Answers.of(contender, fold.target, fold.holdout))
    joined = {name: Answers.joined(parts) for name, parts in answers.items()}
    if joined:
        joined["constant"] = constant_answers(dataset, joined["holdout"].truth)
    scores = {name: dataset.score(each) for name, each in joined.items()}
    model = nn.Model(network, dataset.features, dataset.target, dataset.decimal_commas)
    return Fit(model, settings, history, scores)
