"""Time boosting a million generated rows with our objectives and with the libraries' own.

python benchmarks/boosting.py [--write | REGEX]

`--write` rewrites the table in docs/boosting.md. REGEX keeps only matching rows.
"""

import re
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import xgboost
from pages import fill, table
from timing import duration, machine

import losskit as lk
from losskit.boosting import Objective, objective

ROWS, COLUMNS, TREES = 10**6, 28, 30
# A fit of this many rounds bears the cost of finding the start.
USUAL_ROUNDS = 100
Round = Callable[[], object]


class Case(NamedTuple):
    ours: Objective
    labels: np.ndarray
    xgboost: str
    lightgbm: str
    outputs: int = 1


def cases(inputs: np.ndarray, random: np.random.Generator) -> list[Case]:
    signal = inputs @ random.standard_normal(COLUMNS) / 6 + np.sin(2 * inputs[:, 0] * inputs[:, 1])
    noisy = signal + random.standard_normal(ROWS)
    counts, classes = random.poisson(np.exp(signal / 2)), np.digitize(noisy, [-0.5, 0.5])
    binary, quantile = (
        lk.binary_cross_entropy_with_logits,
        objective(lk.quantile_loss, quantile=0.9),
    )
    return [
        Case(objective(lk.mse), noisy, "reg:squarederror", "l2"),
        Case(objective(binary), noisy > 0, "binary:logistic", "binary"),
        Case(objective(lk.cross_entropy), classes, "multi:softprob", "multiclass", 3),
        Case(objective(lk.poisson_loss), counts, "count:poisson", "poisson"),
        Case(quantile, noisy, "reg:quantileerror", "quantile"),
    ]


def xgboost_rounds(data: Any, case: Case, starts: np.ndarray) -> tuple[Round, Round]:
    data.set_label(case.labels)
    data.set_base_margin(starts)
    common = {"num_class": case.outputs} if case.outputs > 1 else {}
    common |= {"max_delta_step": 0.7} if "poisson" in case.xgboost else {}
    own = {"objective": case.xgboost} | ({"quantile_alpha": 0.9} if "quant" in case.xgboost else {})
    ours, theirs = xgboost.Booster(common, [data]), xgboost.Booster(common | own, [data])
    return (
        lambda: ours.update(data, ours.num_boosted_rounds(), case.ours),
        lambda: theirs.update(data, theirs.num_boosted_rounds()),
    )


def lightgbm_rounds(inputs: Any, case: Case, starts: np.ndarray) -> tuple[Round, Round]:
    data = lightgbm.Dataset(
        inputs, case.labels.astype(np.float32), init_score=starts, params={"verbose": -1}
    )
    # Left to itself, it chooses a layout by a timing of its own, which can differ for the two.
    common = {"num_class": case.outputs, "alpha": 0.9, "verbose": -1, "force_row_wise": True}
    ours, theirs = (
        lightgbm.Booster(common | {"objective": name}, data) for name in ("none", case.lightgbm)
    )
    return lambda: ours.update(fobj=case.ours), theirs.update


def seconds(call: Round) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def race(make_rounds: Any, data: Any, case: Case) -> list[str]:
    """The two boosters grow alike, and take turns round by round."""
    start = case.ours.start(case.labels, outputs=case.outputs)
    starting = seconds(lambda: case.ours.start(case.labels, outputs=case.outputs))
    rounds = make_rounds(data, case, np.broadcast_to(start, (ROWS, *start.shape)).copy())
    times = [[*map(seconds, rounds)] for _ in range(1 + TREES // case.outputs)]
    ours, theirs = map(statistics.median, zip(*times[1:], strict=True))
    ratio = (ours + starting / USUAL_ROUNDS) / theirs
    return [*map(duration, (theirs, ours, starting)), f"**{ratio:.2f}**"]


def main() -> None:
    wanted = re.compile("".join(word for word in sys.argv[1:] if word != "--write"))
    random = np.random.default_rng(0)
    inputs = random.standard_normal((ROWS, COLUMNS), np.float32)
    libraries = [
        ("XGBoost", xgboost_rounds, xgboost.QuantileDMatrix(inputs)),
        ("LightGBM", lightgbm_rounds, inputs),
    ]
    rows = []
    for case in cases(inputs, random):
        for library, make_rounds, data in libraries:
            if wanted.search(name := f"{library}, `{case.ours.__name__}`"):
                rows.append([name, *race(make_rounds, data, case)])
                print(*rows[-1], sep=" | ", flush=True)
    if not wanted.pattern:
        header = ["Work", "Built-in round", "Our round", "Our start", "Ratio"]
        versions = f" XGBoost {xgboost.__version__}, LightGBM {lightgbm.__version__}."
        fill("boosting.md", {"speed": table(header, rows), "machine": machine("numba") + versions})


if __name__ == "__main__":
    main()
