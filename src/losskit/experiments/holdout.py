"""Choose how to split a table so that the held-out score is honest, and say why."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from losskit._cpu.launch import Array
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


class Groups(NamedTuple):
    # None for files.
    column: str | None
    labels: Labels
    reason: str = "as asked"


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
    order, evidence = _log_order(inputs, truth, clocks, leaders)
    if asked == "stretches":
        return _in_stretches(order, truth, leaders, "as asked")
    if evidence:
        split = _in_stretches(order, truth, leaders, f"since {evidence}")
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


def _log_order(
    inputs: Mapping[str, Column], truth: Column, clocks: Mapping[str, Array], leaders: Array
) -> tuple[Array, str]:
    """The rows in the order of time, and what shows that they are a log, if anything does."""
    as_given = np.arange(len(truth))
    is_first = leaders == as_given
    is_timed = any(
        (times.dtype == object or has_word(name, TIME_WORDS)) and (times[1:] >= times[:-1]).all()
        for name, times in clocks.items()
        if name not in inputs
    )
    if evidence := log_evidence(inputs, truth, as_given[is_first], is_timed):
        return as_given, evidence
    # The rows of a log may have been shuffled, or sorted by something else.
    rows = as_given[is_first][:: 1 + len(truth) // _MOST_ROWS_TO_REORDER]
    for name, times in clocks.items():
        order = rows[np.argsort(times[rows], kind="stable")]
        if (order != rows).any() and (evidence := log_evidence(inputs, truth, order)):
            return np.argsort(times, kind="stable"), f"in the order of {name!r}, {evidence}"
    return as_given, ""


def _in_stretches(order: Array, truth: Column, leaders: Array, reason: str) -> Split:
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
    splitter = InStretches(times, recordings, memory(truth, order) / len(order))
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
