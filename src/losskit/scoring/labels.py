"""Score predicted labels, in memory that does not grow with the rows."""

from collections.abc import Callable, Iterable

import numpy as np

from losskit._types import Array
from losskit.scoring.blocks import Block, Wording, cache_sized
from losskit.scoring.candidates import Request
from losskit.scoring.classes import Classes
from losskit.scoring.confusion import MOST_CONFUSED_CLASSES, precision_and_recall
from losskit.scoring.results import LabelScores, OneClass
from losskit.scoring.spellings import Spellings, counted, settled_by
from losskit.tables.labels import Labels
from losskit.tables.names import listed


def score_labels(
    blocks: Iterable[Block],
    spellings: Spellings,
    request: Request,
    notes: list[str],
    on_missing_labels: Callable[[int, int], None],
) -> LabelScores:
    """Both the labels and the predictions of `blocks` are numbers given by `spellings`.

    `on_missing_labels` gets the number of rows that turn out to have no label, and the first place.
    """
    pairs, first_places = _count_pairs(blocks)
    written, wording = [*spellings.numbers][: len(pairs)], request.wording
    rows, columns = pairs.sum(axis=1), pairs.sum(axis=0)
    truth = _settled(counted(written, rows), request, notes)
    is_missing = np.array([not truth.names[code] for code in truth.codes]) & (rows > 0)
    if is_missing.any():
        on_missing_labels(int(rows[is_missing].sum()), int(first_places[0, is_missing].min()))
        pairs[is_missing] = 0
    if not (names := truth.present()):
        raise ValueError("no row has a label")

    rows, columns = pairs.sum(axis=1), pairs.sum(axis=0)
    predicted = [*_predicted_classes(counted(written, columns), names, request, notes)]
    if absent := [n for n in np.flatnonzero(columns) if not predicted[n]]:
        place = wording.place(first_places[1, absent].min())
        raise ValueError(f"{place}: the prediction is missing")
    strangers = sorted({predicted[n] for n in np.flatnonzero(columns)} - set(names))
    _tell_of_strangers(strangers, {*predicted}.isdisjoint(names), names, wording, notes)

    numbers = {name: number for number, name in enumerate(names + strangers)}
    true_numbers = np.array([numbers.get(truth.names[code], -1) for code in truth.codes])
    predicted_numbers = np.array([numbers.get(name, -1) for name in predicted])
    confusion, (row, column) = np.zeros((len(numbers),) * 2, np.int64), pairs.nonzero()
    np.add.at(confusion, (true_numbers[row], predicted_numbers[column]), pairs[row, column])
    return _from_confusion(list(numbers), confusion, notes)


def _count_pairs(blocks: Iterable[Block]) -> tuple[Array, Array]:
    """Rows by true and predicted spelling, and where each spelling first stands as either."""
    pairs, first_places = np.zeros((0, 0), np.int64), np.zeros((2, 0), np.int64)
    for block in cache_sized(blocks):
        both = block.labels, block.predictions[:, 0]
        if (more := 1 + max(numbers.max() for numbers in both) - len(pairs)) > 0:
            pairs = np.pad(pairs, (0, more))
            first_places = np.pad(first_places, ((0, 0), (0, more)), constant_values=-1)
        np.add.at(pairs.reshape(-1), both[0] * len(pairs) + both[1], 1)
        for places, numbers in zip(first_places, both, strict=True):
            new = np.flatnonzero((np.bincount(numbers, minlength=len(places)) > 0) & (places < 0))
            places[new] = [block.places[int((numbers == number).argmax())] for number in new]
    return pairs, first_places


def _settled(written: Labels, request: Request, notes: list[str]) -> Labels:
    settled = settled_by(request.spellings, written)
    wording = request.wording
    settled.refuse_doubts("the target", wording.keep, wording.merge, wording.missing)
    if folded := settled.folded:
        shown = [f"{stray!r} as {into!r} in {rows:,} row(s)" for stray, into, rows in folded[:5]]
        more = f", and {len(folded) - 5:,} more spellings" if len(folded) > 5 else ""
        notes.append(f"Read {', '.join(shown)}{more}.")
    return settled.labels


def _predicted_classes(
    written: Labels, names: list[str], request: Request, notes: list[str]
) -> Iterable[str]:
    """For each spelling, the true class that it names, or else itself. "" is a missing value."""
    own, exact = _settled(written, request, notes), set(names)
    classes, present = Classes(names), set(own.present())
    for code, rows in zip(own.codes, own.counts()[own.codes], strict=True):
        name = own.names[code] if rows else ""
        number = classes.number(name, frozenset()) if name and name not in exact else -1
        # A model that says both a and A means two classes, even if only one occurs.
        yield names[number] if number >= 0 and names[number] not in present else name


def _tell_of_strangers(
    strangers: list[str], are_all: bool, names: list[str], wording: Wording, notes: list[str]
) -> None:
    if are_all and len(names) > 1:
        raise ValueError(
            f"no prediction is one of the labels: {listed(strangers, 3)} against "
            f"{listed(names, 3)}. Spell them alike, or choose the column with {wording.columns}"
        )
    if strangers:
        notes.append(f"No row has the label {listed(strangers)}, which some are predicted to have.")


def _from_confusion(names: list[str], confusion: Array, notes: list[str]) -> LabelScores:
    rows, (precisions, recalls) = confusion.sum(axis=1), precision_and_recall(confusion)
    figures = zip(names, rows.tolist(), precisions, recalls, strict=True)
    return LabelScores(
        task="classification",
        rows=int(rows.sum()),
        accuracy=int(confusion.trace()) / int(rows.sum()),
        classes={
            name: OneClass(count, recall, None, precision, recall)
            for name, count, precision, recall in figures
        },
        notes=notes,
        confusion=confusion if len(names) <= MOST_CONFUSED_CLASSES else None,
    )
