"""Score the predictions in files, in memory that does not grow with them."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from losskit.scoring.blocks import Block
from losskit.scoring.classes import Classes
from losskit.scoring.classification import score_classes
from losskit.scoring.labels import score_labels
from losskit.scoring.reader import Choices, Reader
from losskit.scoring.regression import score_numbers
from losskit.scoring.results import ClassScores, LabelScores, Scores
from losskit.tables.dialect import Dialect
from losskit.tables.pieces import pieces_of

_SPOOLED_IN_MEMORY = 16 << 20


def score_files(paths: Sequence[Path], dialect: Dialect, choices: Choices) -> Scores:
    with closing(pieces_of(paths, dialect, [choices.target])) as pieces:
        reader = Reader(paths, pieces, dialect, choices)
        with closing(reader.blocks()) as blocks:
            scores = _score(reader, blocks)
    return scores if len(paths) == 1 else _naming_files(scores, reader)


def _score(reader: Reader, blocks: Iterator[Block]) -> Scores:
    classes, request, notes = reader.classes, reader.request, reader.notes
    if classes is None:
        return score_numbers(blocks, request.wording, notes)
    if not isinstance(classes, Classes):
        return score_labels(blocks, classes, request, notes, reader.note_missing_targets)
    with SpooledTemporaryFile(_SPOOLED_IN_MEMORY) as spool:
        replayable = _Replayable(blocks, spool)
        return score_classes(replayable, classes, request, notes)


def _naming_files(scores: Scores, reader: Reader) -> Scores:
    if isinstance(scores, LabelScores):
        return scores
    rows: list[Any] = scores.worst_rows
    for n, row in enumerate(rows):
        path, line = reader.locate(row.place)
        rows[n] = replace(row, place=line, file=str(path))
    if not isinstance(scores, ClassScores):
        return scores
    found = [*map(reader.locate, scores.impossible_places)]
    lines, files = [line for _, line in found], [str(path) for path, _ in found]
    return replace(scores, impossible_places=lines, impossible_files=files)


class _Replayable:
    """Keeps blocks in a private temporary file, since parsing them again would cost far more."""

    def __init__(self, blocks: Iterator[Block], spool: IO[bytes]) -> None:
        self._blocks, self._spool, self._count = blocks, spool, 0

    def __iter__(self) -> Iterator[Block]:
        self._spool.seek(0)
        for _ in range(self._count):
            yield pickle.load(self._spool)
        for block in self._blocks:
            pickle.dump(block, self._spool, protocol=5)
            self._count += 1
            yield block
