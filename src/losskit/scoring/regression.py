"""Score predicted numbers, in memory that does not grow with the rows."""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from losskit._types import Array
from losskit.losses.mae import mae
from losskit.losses.mse import mse
from losskit.scoring.blocks import Block, EvenSample, Wording, Worst, cache_sized
from losskit.scoring.results import Miss, NumberScores

_SAMPLE_ROWS = 2000


def score_numbers(blocks: Iterable[Block], wording: Wording, notes: list[str]) -> NumberScores:
    count, squares, distances, mean, spread = 0, 0.0, 0.0, 0.0, 0.0
    worst, sample = Worst(), EvenSample(_SAMPLE_ROWS)
    for block in cache_sized(blocks):
        predicted, true = (
            np.ascontiguousarray(a, float) for a in (block.predictions[:, 0], block.labels)
        )
        misses = mae(predicted, true, reduction="none")
        if not math.isfinite(total := float(misses.sum())):
            _refuse_gaps(predicted, true, block, wording)
        squares, distances = squares + mse(predicted, true, reduction="sum"), distances + total
        # Chan's update keeps the spread's digits under a large common offset.
        own_mean, share = float(true.mean()), len(true) / (count + len(true))
        shift = own_mean - mean
        spread += mse(true, np.full_like(true, own_mean), reduction="sum")
        spread += count * share * shift * shift
        count, mean = count + len(true), mean + share * shift
        describe = partial(_miss, predicted, true, block)
        worst.add(np.flatnonzero(misses > worst.bar), misses, describe)
        sample.add(predicted, true)
    predicted, true = sample.arrays()
    return NumberScores(
        task="regression",
        rows=count,
        mse=squares / count,
        rmse=math.sqrt(squares / count),
        mae=distances / count,
        baseline_rmse=math.sqrt(spread / count),
        worst_rows=worst.rows(),
        notes=notes,
        sample=(predicted, true),
    )


def _miss(predicted: Array, true: Array, block: Block, row: int) -> Miss:
    target, prediction = float(true[row]), float(predicted[row])
    return Miss(int(block.places[row]), target, prediction, prediction - target)


def _refuse_gaps(predicted: Array, true: Array, block: Block, wording: Wording) -> None:
    for name, values in (("prediction", predicted), ("target", true)):
        if (rows := np.flatnonzero(~np.isfinite(values))).size:
            fault = "missing" if np.isnan(values[rows[0]]) else "infinite"
            raise ValueError(f"{wording.place(block.places[rows[0]])}: the {name} is {fault}")
