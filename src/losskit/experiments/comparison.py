"""Race the losses: the same network, from the same weights, on the same batches."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, cycle, pairwise, product

import numpy as np

from losskit import nn
from losskit.experiments.baselines import constant_answers
from losskit.experiments.dataset import Dataset
from losskit.experiments.fitting import new_network
from losskit.experiments.folds import Fold, Part
from losskit.experiments.measures import Answers, Measures, held_out_answers, measure
from losskit.experiments.scores import Scores
from losskit.nn.objectives import checked_rows
from losskit.nn.trainer import Trainer

NORMAL, WRONG = STARTS = "normal", "confidently wrong"
# By output. Only losses that aim at the same answer can race to one goal: a quantile's does not.
_RACERS = {
    "softmax": ("cross_entropy", "mse"),
    "sigmoid": ("binary_cross_entropy", "focal", "mse"),
    "linear": ("mse", "mae", "huber"),
}
# As a logit, this is 99.995% sure. As a number, it is ten standard deviations out.
_WRONG_BIAS = 10
_CHECKPOINTS, _MOST_CHECKPOINT_ROWS = 120, 2000
_MOST_STEPS_AT_ONCE = 100_000
# The default goal lies this far along the way from a constant guess to the best loss's result.
_GOAL_FRACTION = 0.9

# Plain SGD can go faster on probabilities, whose errors are bounded, than on numbers.
LEARNING_RATES = {
    ("sgd", "classification"): 0.2,
    ("sgd", "regression"): 0.01,
    ("adam", "classification"): 0.01,
    ("adam", "regression"): 0.01,
}


@dataclass
class Run:
    network: nn.Network
    # One of each for every checkpoint reached, from step 0 on.
    curve: list[Measures] = field(default_factory=list)
    gradient_sizes: list[float] = field(default_factory=list)
    # None if training diverged.
    final: Measures | None = None


@dataclass(frozen=True)
class Result:
    """One loss from one start."""

    loss: str
    start: str
    runs: list[Run]
    # For each seed, infinity if the goal was never reached.
    steps_by_seed: list[float]
    # At the end, on the scored rows. None if training diverged.
    scores: Scores | None

    @property
    def steps(self) -> float:
        return sorted(self.steps_by_seed)[len(self.runs) // 2]

    @property
    def diverged(self) -> int:
        """The runs of the race that did, or else 1 if a fold's run did."""
        return sum(run.final is None for run in self.runs) or int(self.scores is None)


@dataclass(frozen=True)
class Comparison:
    settings: nn.Settings
    checkpoints: list[int]
    # "accuracy", which should rise to the goal, or "rmse", which should fall to it.
    goal_measure: str
    goal: float
    constant: Scores
    results: list[Result]


def compare(
    dataset: Dataset,
    hidden: Sequence[int],
    activation: str,
    settings: nn.Settings,
    steps: int,
    seeds: range,
    goal: float | None,
    on_run: Callable[[int, int], object],
) -> Comparison:
    """`on_run` hears how many runs are done, and how many there are."""
    target, judged = dataset.target, dataset.holdout or dataset.training
    checkpoints = sorted({0, *np.geomspace(1, steps, _CHECKPOINTS).round().astype(int).tolist()})
    entries = list(product(STARTS, _RACERS[target.output[0]]))
    runs: dict[tuple[str, str], list[Run]] = {entry: [] for entry in entries}
    folds, started = dataset.cross_validation or (), count()

    def train(fold: Fold, seed: int, start: str, loss: str, checkpoints: list[int]) -> Run:
        on_run(next(started), (len(seeds) + len(folds)) * len(entries))
        network = new_network(fold, hidden, activation, seed)
        if start == WRONG:
            make_confidently_wrong(network, fold)
        return _run(Trainer(network, replace(settings, loss=loss, seed=seed)), fold, checkpoints)

    for seed, entry in product(seeds, entries):
        runs[entry].append(train(dataset, seed, *entry, checkpoints))

    # The race needs the same rows for every seed, so cross-validation takes runs of its own.
    crossed: dict[tuple[str, str], list[Answers | None]] = {entry: [] for entry in entries}
    truths = []
    for fold, seed in zip(folds, cycle(seeds)):
        truths.append((fold.holdout or fold.training).truth)
        for entry in entries:
            run = train(fold, seed, *entry, [*range(0, steps, _MOST_STEPS_AT_ONCE), steps])
            crossed[entry].append(held_out_answers(run.network, fold) if run.final else None)

    def scores(parts: Sequence[Answers | None]) -> Scores | None:
        finished = [part for part in parts if part is not None]
        if len(finished) < len(parts):
            return None
        return dataset.score(Answers.joined(finished))

    def final_scores(entry: tuple[str, str]) -> Scores | None:
        middle = _middle(runs[entry])
        return scores(
            crossed[entry] or [held_out_answers(middle.network, dataset) if middle else None]
        )

    name, sign = ("accuracy", 1) if target.classes else ("rmse", -1)
    constant = constant_answers(dataset, judged.truth).measures()
    if goal is None:
        finals = [[sign * run.final[name] for run in each if run.final] for each in runs.values()]
        best = sign * max([sign * constant[name], *(np.median(f) for f in finals if f)])
        goal = float(constant[name] + _GOAL_FRACTION * (best - constant[name]))

    def steps_to_goal(run: Run) -> float:
        curve = zip(checkpoints, run.curve, strict=False)
        return next((step for step, at in curve if sign * at[name] >= sign * goal), math.inf)

    results = [
        Result(loss, start, each, [*map(steps_to_goal, each)], final_scores((start, loss)))
        for (start, loss), each in runs.items()
    ]
    baseline = scores([constant_answers(dataset, np.concatenate(truths or [judged.truth]))])
    assert baseline is not None
    return Comparison(settings, checkpoints, name, goal, baseline, results)


def _middle(runs: list[Run]) -> Run | None:
    """The run with the median final loss (of two, the worse), among those that finished."""
    losses = [
        (run.final.get("log_loss", run.final.get("rmse", 0.0)), run) for run in runs if run.final
    ]
    return sorted(losses, key=lambda pair: pair[0])[len(losses) // 2][1] if losses else None


def make_confidently_wrong(network: nn.Network, fold: Fold) -> None:
    """Have the network answer with the rarest class, or with far too large a number."""
    rarest = np.bincount(fold.training.truth).argmin() if fold.target.classes else 1
    if network.output == "softmax":
        network.biases[-1][rarest] = _WRONG_BIAS
    else:
        network.biases[-1][0] = _WRONG_BIAS if rarest else -_WRONG_BIAS


def _run(trainer: Trainer, fold: Fold, checkpoints: list[int]) -> Run:
    network, target, (inputs, truth) = trainer.network, fold.target, fold.training
    judged = fold.holdout or fold.training
    batch_size = min(trainer.settings.batch_size, len(truth))
    trainer.configure(replace(trainer.settings, batch_size=batch_size))
    data, queue = checked_rows(network, inputs, target.encode(truth)), np.empty(0, np.int64)
    shuffled = np.random.default_rng(0).permutation(len(judged.truth))[:_MOST_CHECKPOINT_ROWS]
    sample = Part(judged.inputs[shuffled], judged.truth[shuffled])
    run = Run(network, [measure(network, target, sample)])
    for done, checkpoint in pairwise(checkpoints):
        needed = (checkpoint - done) * batch_size
        if (epochs := math.ceil((needed - len(queue)) / len(truth))) > 0:
            orders = np.tile(np.arange(len(truth)), (epochs, 1))
            queue = np.append(queue, trainer.random.permuted(orders, axis=1))
        try:
            stretch = trainer.train_on(data, queue[:needed])
        except nn.DivergedError:
            return run
        queue = queue[needed:]
        run.gradient_sizes.append(stretch.gradient_size)
        run.curve.append(measure(network, target, sample))
    final = measure(network, target, judged)
    run.final = final if all(map(math.isfinite, final.values())) else None
    return run
