"""Choose how to split a table so that the held-out score is honest, and say why."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from losskit._types import Array
from losskit.experiments.duplicates import duplicate_groups
from losskit.experiments.ordering import log_evidence, memory
from losskit.experiments.splitting import AtRandom, InGroups, InStretches, Splitter
from losskit.tables.encoding import Column
from losskit.tables.labels import Labels
from losskit.tables.names import TIME_WORDS, has_word, listed

Method = Literal["random", "stretches", "groups"]

# Files are no groups if more of the rows than this are in a class that only one file has, or are
# copies from another file. A log with more copied runs than this was pasted together.
_MOST_UNSHARED, _MOST_COPIED = 0.1, 0.25
_LARGEST_FILE = 0.8
_MOST_ROWS_TO_REORDER = 100_000
# A column may name devices if a sample of its rows has no more than this many whole numbers.
_MOST_DEVICES, _ROWS_FOR_DEVICES = 50, 1000


class Groups(NamedTuple):
    # None for files.
    column: str | None
    labels: Labels
    reason: str = "as asked"


class _Log(NamedTuple):
    # All rows, in the order of time.
    order: Array
    # What shows that they are a log, if anything does, and the rows in which it shows.
    evidence: str
    series: Array


@dataclass(frozen=True)
class Split:
    method: Method
    splitter: Splitter
    # What is held out, as in "whole files", and why.
    description: str
    reason: str
    notes: tuple[str, ...] = ()

    def training_rows(self, is_held: Array, is_fold: bool) -> Array:
        if isinstance(self.splitter, InStretches) and is_held.any():
            is_unused = is_held | self.splitter.buffer(is_held, is_fold)
            if 2 * np.count_nonzero(~is_unused) >= np.count_nonzero(~is_held):
                return np.flatnonzero(~is_unused)
        return np.flatnonzero(~is_held)


def choose_split(
    inputs: Mapping[str, Column],
    truth: Column,
    clocks: Mapping[str, Array],
    groups: Groups | None,
    asked: Method | None,
    seed: int,
) -> Split:
    """`clocks` are the columns that may tell each row's time."""
    random = np.random.default_rng(seed)
    leaders, notes = duplicate_groups([*inputs.values()], truth)
    strata = truth.codes if isinstance(truth, Labels) else np.zeros(len(truth), int)
    reason = "as asked" if asked == "random" else "since nothing marks them as a log"
    split = Split("random", AtRandom(leaders, strata, random), "random rows", reason, (*notes,))
    if asked == "random":
        return split
    log = _find_log(inputs, truth, clocks, leaders)
    if asked == "stretches":
        return _in_stretches(log, truth, leaders, "as asked")
    if log.evidence:
        split = _in_stretches(log, truth, leaders, f"since {log.evidence}")
    if groups is None:
        if asked == "groups":
            raise ValueError("--split groups needs --group COLUMN, or several DATA files")
        return split

    splitter = InGroups(groups.labels.codes, strata, random, split.splitter)
    unshared = _unshared_classes(groups.labels.codes, truth)
    if groups.column is None and asked is None:
        if obstacle := _obstacle(groups.labels.codes, truth, unshared, leaders):
            return replace(split, notes=(*split.notes, f"The files are no groups: {obstacle}."))
        return Split("groups", splitter, "whole files", "since each may be a recording of its own")
    name = "file" if groups.column is None else f"value of {groups.column!r}"
    if splitter.count(np.arange(len(truth))) < 2:
        raise ValueError(f"every row has the same {name}, so no group can be held out")
    if isinstance(truth, Labels) and len(unshared) == len(truth.names):
        raise ValueError(
            f"each class occurs under only one {name}, so a held-out group could never be "
            "predicted: record each class in several groups, or split without groups"
        )
    notes = [
        f"Only one {name} has {listed(unshared)}, which cannot be predicted while it is held out."
    ]
    description = "whole files" if groups.column is None else f"whole groups of {groups.column!r}"
    return Split("groups", splitter, description, groups.reason, (*notes,) if unshared else ())


def _find_log(
    inputs: Mapping[str, Column], truth: Column, clocks: Mapping[str, Array], leaders: Array
) -> _Log:
    as_given = np.arange(len(truth))
    is_first = leaders == as_given
    is_timed = any(
        (times.dtype == object or has_word(name, TIME_WORDS)) and (times[1:] >= times[:-1]).all()
        for name, times in clocks.items()
        if name not in inputs
    )
    if evidence := log_evidence(inputs, truth, as_given[is_first], is_timed):
        return _Log(as_given, evidence, as_given)
    # The rows of a log may have been shuffled, or sorted by something else.
    rows = as_given[is_first][:: 1 + len(truth) // _MOST_ROWS_TO_REORDER]
    for name, times in clocks.items():
        order = rows[np.argsort(times[rows], kind="stable")]
        if (order != rows).any() and (evidence := log_evidence(inputs, truth, order)):
            order = np.argsort(times, kind="stable")
            return _Log(order, f"in the order of {name!r}, {evidence}", order)
    # Devices may report in no fixed turn.
    for name, own in _devices(inputs, rows):
        if evidence := log_evidence(inputs, truth, own, is_timed, devices=1):
            return _Log(as_given, f"for one value of {name!r}, {evidence}", own)
    return _Log(as_given, "", as_given)


def _devices(inputs: Mapping[str, Column], rows: Array) -> Iterator[tuple[str, Array]]:
    """For each input that may name devices, the rows of its commonest value."""
    for name, column in inputs.items():
        values = column.codes if isinstance(column, Labels) else column
        sample = values[rows[:: 1 + len(rows) // _ROWS_FOR_DEVICES]]
        found, counts = np.unique(sample, return_counts=True)
        if isinstance(column, Labels) or (len(found) <= _MOST_DEVICES and np.all(found % 1 == 0)):
            yield name, rows[values[rows] == found[counts.argmax()]]


def _in_stretches(log: _Log, truth: Column, leaders: Array, reason: str) -> Split:
    order = log.order
    times, recordings, notes = np.argsort(order), np.zeros(len(order), int), []
    is_copy = leaders != np.arange(len(order))
    if np.count_nonzero(is_copy[1:] & (np.diff(leaders) == 1)) > _MOST_COPIED * len(order):
        times = times[leaders]
        notes.append(f"{is_copy.sum():,} rows repeat earlier ones, and are held out with them.")
    if isinstance(truth, Labels):
        codes = truth.codes[order]
        runs = np.bincount(
            codes[np.append(True, codes[1:] != codes[:-1])], minlength=len(truth.names)
        )
        is_lone = runs == 1
        # Plain stretches would take such a class away from training altogether.
        if is_lone.sum() > 1 and 3 * is_lone[codes].sum() > len(codes):
            recordings = np.where(is_lone[truth.codes], truth.codes + 1, 0)
            notes.append(
                f"Each of {listed([truth.names[n] for n in np.flatnonzero(is_lone)])} is one "
                "unbroken run of rows, so no split can tell a class from drift, and the score may "
                "be too good. Record the classes again, and pass that file as --test."
            )
    splitter = InStretches(times, recordings, memory(truth, log.series) / len(log.series))
    return Split("stretches", splitter, "whole stretches of rows", reason, (*notes,))


def _unshared_classes(groups: Array, truth: Column) -> list[str]:
    """The classes that only one group has."""
    if not isinstance(truth, Labels):
        return []
    some_group = np.empty(len(truth.names), int)
    some_group[truth.codes] = groups
    elsewhere = np.bincount(truth.codes, groups != some_group[truth.codes])
    return [truth.names[n] for n in np.flatnonzero(elsewhere == 0)]


def _obstacle(files: Array, truth: Column, unshared: list[str], leaders: Array) -> str:
    """Why holding out whole files would not work."""
    if isinstance(truth, Labels):
        counts = dict(zip(truth.names, truth.counts(), strict=True))
        if sum(counts[name] for name in unshared) > _MOST_UNSHARED * len(files):
            return f"{listed(unshared)} would be missing from training when held out"
    if np.mean(files[leaders] != files) > _MOST_UNSHARED:
        return "they repeat each other's rows"
    if np.bincount(files).max() > _LARGEST_FILE * len(files):
        return "one holds nearly all the rows"
    return ""
