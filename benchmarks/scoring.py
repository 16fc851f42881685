"""Time `lk.score` and `losskit score` beside scikit-learn's `log_loss` alone, and `predict`.

python benchmarks/scoring.py [arrays] [files] [predict] [--write]

`--write` puts the tables into docs/scoring.md.
"""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
from pages import fill, table
from sklearn.metrics import log_loss
from timing import duration, machine, median_seconds

import losskit as lk

NAMES = np.array(["Algae", "Coral", "Note"], object)
PEER = """
import sys, pandas, sklearn.metrics
rows = pandas.read_csv(sys.argv[1])
print(sklearn.metrics.log_loss(rows.pop("label"), rows))
"""


def generated(rows: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(rows, classes))
    return lk.softmax(1.5 * logits), (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def array_rows() -> list[list[str]]:
    cases = {}
    for rows, classes in ((1000, 3), (10**6, 3), (10**6, 10), (20_000, 1000)):
        cases[f"{rows:,} x {classes:,}"] = *generated(rows, classes), None
    chances, labels = generated(10**6, 2)
    cases["1,000,000, yes or no"] = chances[:, 1].copy(), labels, None
    chances, labels = generated(10**6, 3)
    cases["1,000,000 x 3, float32"] = chances.astype(np.float32), labels, None
    cases["1,000,000 x 3, named classes"] = chances, NAMES[labels], NAMES
    found = []
    for name, (chances, labels, classes) in cases.items():
        ours, peer = median_seconds(
            {
                "losskit": partial(lk.score, chances, labels, classes=classes),
                "peer": partial(log_loss, labels, chances),
            }
        ).values()
        found.append([name, duration(ours), duration(peer), f"{peer / ours:.1f}x"])
        print(*found[-1], flush=True)
    return found


def process(*arguments: object) -> tuple[float, float]:
    """Seconds and peak MiB. A small process starts it, since children inherit peaks."""
    measure = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    command = [sys.executable, "-Sc", measure, sys.executable, *map(str, arguments)]
    kibibytes = int(subprocess.run(command, check=True, capture_output=True).stdout)
    return time.perf_counter() - start, kibibytes / 1024


def file_rows(path: Path) -> list[list[str]]:
    found = []
    for rows, is_named in ((1000, True), (10**6, True), (10**7, True), (10**7, False)):
        chances, labels = generated(rows, 3)
        columns = {f"c{n}": chances[:, n].copy() for n in range(3)}
        duckdb.register("columns", columns | {"label": labels})
        names = NAMES.tolist() if is_named else [0, 1, 2]
        listing = ", ".join(f"printf('%.9g', c{n}) AS p_{name}" for n, name in enumerate(names))
        duckdb.sql(f"SELECT {names}[label + 1] AS label, {listing} FROM columns").to_csv(str(path))
        os.sync()
        ours, peer = (
            min(process(*arguments) for _ in range(3))
            for arguments in (
                ("-m", "losskit", "score", path, "--target", "label"),
                ("-c", PEER, path),
            )
        )
        name = f"{rows:,} x 3, {'named' if is_named else 'numbered'} classes"
        cells = [f"{duration(seconds)}, {peak:,.0f} MiB" for seconds, peak in (ours, peer)]
        found.append([name, *cells, f"{peer[0] / ours[0]:.1f}x"])
        print(*found[-1], flush=True)
    return found


def predict_rows(folder: Path) -> list[list[str]]:
    data, model, random = folder / "readings.csv", folder / "model", np.random.default_rng(0)
    found = []
    for rows in (1000, 10**6, 10**7):
        labels = random.integers(3, size=rows)
        counts = {f"x{n}": random.integers(1000, 3000, rows) + 300 * n * labels for n in range(4)}
        duckdb.register("columns", counts | {"label": labels})
        named = f"SELECT * REPLACE ({NAMES.tolist()}[label + 1] AS label) FROM columns"
        duckdb.sql(named).to_csv(str(data))
        if not model.exists():
            process("-m", "losskit", "train", data, "--target", "label", "-o", model)
        os.sync()
        arguments = "-m", "losskit", "predict", model, data, "-o", folder / "predicted.csv"
        seconds, peak = min(process(*arguments) for _ in range(3 if rows < 10**7 else 1))
        found.append([f"{rows:,}", duration(seconds), f"{peak:,.0f} MiB"])
        print(*found[-1], flush=True)
    return found


def main() -> None:
    wanted = {*sys.argv[1:]} - {"--write"} or {"arrays", "files", "predict"}
    sections = {"machine": machine("scikit-learn", "pandas", "duckdb", "numba")}
    if "arrays" in wanted:
        sections["arrays"] = table(["Arrays", "`lk.score`", "`log_loss`", "Lead"], array_rows())
    with TemporaryDirectory() as folder:
        if "files" in wanted:
            header = ["CSV file", "`losskit score`", "pandas and `log_loss`", "Lead"]
            sections["files"] = table(header, file_rows(Path(folder) / "predictions.csv"))
        if "predict" in wanted:
            header = ["Rows", "`losskit predict`", "Peak memory"]
            sections["predict"] = table(header, predict_rows(Path(folder)))
    fill("scoring.md", sections)


if __name__ == "__main__":
    main()
