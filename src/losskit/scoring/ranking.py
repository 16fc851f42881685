"""Exact ROC AUC and average precision, in memory that does not grow with the rows.

Each row becomes one int64 key that sorts like its score, with its label in the lowest bit. A plain
sort is then enough, which is several times quicker than an argsort.
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from tempfile import TemporaryFile
from typing import IO, TypeAlias

import numpy as np

from losskit._types import Array

# ROC AUC and average precision.
Figures: TypeAlias = tuple[float | None, float | None]

# More keys than this go to temporary files, split by value into up to `_PARTS` parts.
_KEYS_IN_MEMORY, _PARTS = 1 << 21, 32
_SAMPLES_PER_PART = 32
# Keys summed at once, so that the temporary arrays stay in the cache.
_CHUNK = 1 << 16
# A float below 2 leaves a bit free. Logits from 1e-150 to 1e150 are scaled there exactly.
_LARGEST_LOGIT, _LOGIT_SCALE = 1e150, 2.0**-500


def ranking_scores(logits: Array, is_positive: Array) -> Figures:
    """ROC AUC and average precision, for any scores that are higher for the positive class."""
    with closing(Ranking(are_logits=True)) as ranking:
        ranking.add(logits, is_positive)
        return ranking.scores()


class Ranking:
    def __init__(self, are_logits: bool) -> None:
        self._are_logits, self._keys, self._positives = are_logits, _Keys(_KEYS_IN_MEMORY), 0

    def add(self, scores: Array, is_positive: Array) -> None:
        """`scores` hold no NaN. Unless they are logits, they are probabilities."""
        scores = np.asarray(scores, np.float64)
        if self._are_logits:
            bits = (scores.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT) * _LOGIT_SCALE).view(np.int64)
            # From sign and magnitude to two's complement.
            sign = bits >> 63
            keys = ((bits << 1) ^ sign) - sign
        else:
            keys = scores.view(np.int64) << 1
        keys |= is_positive
        self._positives += int(np.count_nonzero(is_positive))
        self._keys.add(keys)

    def scores(self) -> Figures:
        """ROC AUC needs rows of both classes, and average precision a positive row."""
        if not (positives := self._positives):
            return None, None
        sums = _Sums(positives, negatives := self._keys.count - positives)
        _add_in_order(self._keys, sums)
        area = sums.ordered_pairs / (positives * negatives) if negatives else None
        return area, sums.precisions / positives

    def close(self) -> None:
        self._keys.close()


class _Sums:
    """Takes the rows from the lowest score to the highest. Rows that tie must come together."""

    def __init__(self, positives: int, negatives: int) -> None:
        # Pairs of a positive row above a negative one, of which a tie is half.
        self.ordered_pairs = 0.0
        # For each positive row, the precision with its score as the threshold.
        self.precisions = 0.0
        self._positives_left, self._rows_left = positives, positives + negatives
        self._negatives_below = 0

    def add_tie(self, negatives: int, positives: int) -> None:
        if positives:
            self.ordered_pairs += positives * (self._negatives_below + negatives / 2)
            self.precisions += positives * self._positives_left / self._rows_left
        self._advance(negatives, positives)

    def add_sorted(self, keys: Array) -> None:
        while len(keys) > _CHUNK:
            start, middle, stop = keys.searchsorted(_tie_edges(keys[_CHUNK]))
            self._add_chunk(keys[:start])
            self.add_tie(int(middle - start), int(stop - middle))
            keys = keys[stop:]
        self._add_chunk(keys)

    def _add_chunk(self, keys: Array) -> None:
        rows = np.flatnonzero((keys & 1).astype(bool))
        count = len(rows)
        positives_below, rows_below = np.arange(count), rows
        # In a tie the negative rows sort first.
        negatives_up_to = rows - positives_below
        pairs = float(negatives_up_to.sum())
        scores = keys >> 1
        if (is_tied := scores[1:] == scores[:-1]).any():
            starts = np.arange(len(keys))
            starts[1:] *= ~is_tied
            rows_below = np.maximum.accumulate(starts)[rows]
            negatives_below = np.append(0, np.cumsum(~keys & 1))[rows_below]
            positives_below = rows_below - negatives_below
            pairs = (pairs + float(negatives_below.sum())) / 2
        self.ordered_pairs += pairs + count * self._negatives_below
        precisions = (self._positives_left - positives_below) / (self._rows_left - rows_below)
        self.precisions += float(precisions.sum())
        self._advance(len(keys) - count, count)

    def _advance(self, negatives: int, positives: int) -> None:
        self._negatives_below += negatives
        self._positives_left -= positives
        self._rows_left -= negatives + positives


def _tie_edges(keys: Array) -> Array:
    """For each key's score: the key of a negative row, that of a positive one, and the next."""
    return np.add.outer(keys & ~1, [0, 1, 2])


class _Keys:
    """Keys in no order. Past `room` of them, all are in a temporary file."""

    def __init__(self, room: int) -> None:
        self.count, self._held = 0, np.empty(room, np.int64)
        self._file: IO[bytes] | None = None

    def add(self, keys: Array) -> None:
        before, self.count = self.count, self.count + len(keys)
        if self.count <= len(self._held):
            self._held[before : self.count] = keys
            return
        if self._file is None:
            self._file = TemporaryFile()  # noqa: SIM115
            self._file.write(self._held[:before].data)
            self._held = np.empty(0, np.int64)
        self._file.write(keys.data)

    def sample(self, size: int) -> Array:
        starts = np.linspace(0, self.count - 1, size).astype(np.int64)
        return np.concatenate([self._read(start, 1) for start in starts.tolist()])

    def sorted_runs(self) -> Iterator[Array]:
        for start in range(0, self.count, _KEYS_IN_MEMORY):
            run = self._read(start, min(_KEYS_IN_MEMORY, self.count - start))
            run.sort()
            yield run

    def _read(self, start: int, count: int) -> Array:
        if self._file is None:
            return self._held[start : start + count]
        self._file.seek(8 * start)
        return np.fromfile(self._file, np.int64, count)

    def close(self) -> None:
        if self._file:
            self._file.close()


def _add_in_order(keys: _Keys, sums: _Sums) -> None:
    """A sample sort. Rows that tie with a pivot are only counted, so every part is smaller."""
    if keys.count <= _KEYS_IN_MEMORY:
        for run in keys.sorted_runs():
            sums.add_sorted(run)
        return
    sample = np.sort(keys.sample(_PARTS * _SAMPLES_PER_PART))
    edges = _tie_edges(np.unique(sample[_SAMPLES_PER_PART::_SAMPLES_PER_PART] & ~1))
    # The negative and positive rows that tie with the pivot above each part. The last has none.
    ties = np.zeros((len(edges) + 1, 2), np.int64)
    with ExitStack() as stack:
        parts = [stack.enter_context(closing(_Keys(0))) for _ in ties]
        for run in keys.sorted_runs():
            cuts = run.searchsorted(edges)
            ties[:-1] += np.diff(cuts)
            for part, start, stop in zip(parts, [0, *cuts[:, 2]], [*cuts[:, 0], None], strict=True):
                part.add(run[start:stop])
        keys.close()
        for part, tie in zip(parts, ties.tolist(), strict=True):
            _add_in_order(part, sums)
            sums.add_tie(*tie)
