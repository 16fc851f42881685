"""Find columns that are named after the classes."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from losskit.scoring.candidates import Column, Request, are_numbers, label_keys
from losskit.scoring.distributions import add_up
from losskit.scoring.names import keys_of, names_prediction, splits
from losskit.tables.names import listed
from losskit.tables.numerals import is_numeral

_MOST_STRAY_COLUMNS = 20
# What float32 leaves in the sum of a row.
_ROUNDING = 1e-7


class ClassColumns(NamedTuple):
    # The class of each column.
    names: dict[int, str]
    # Nothing but a row with such a label can show that these are classes.
    unproven: list[str]


def class_columns(
    columns: dict[int, Column], labels: list[str], request: Request
) -> ClassColumns | None:
    """The columns that have the labels in their names, with the same prefix and suffix."""
    keys, is_yes_or_no = label_keys(tuple(labels)), len(labels) <= 2
    groups: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for key, column in columns.items():
        for prefix, core, suffix in () if column.is_text else splits(column.name):
            groups[prefix.casefold(), suffix.casefold()][key] = core
    ranked, fewest, are_numerals = [], len(labels) / 2, are_numbers(labels)
    for affixes, group in sorted(groups.items(), key=lambda item: len("".join(item[0]))):
        seen = [key for key in group if keys.intersection(keys_of(group[key], is_yes_or_no))]
        if not seen or (request.is_chosen and len(group) < len(columns)):
            continue
        is_bare, is_named = not any(affixes), names_prediction(" ".join(affixes))
        members = [*group] if request.is_chosen else _members(columns, group, seen, request)
        adds_up = _adds_up([columns[key] for key in members])
        is_soft = not all(columns[key].is_hard for key in members)
        # Inputs have such names too: x1, or sex_0 and sex_1.
        is_evident = len(seen) > 1 and (not are_numerals or len(members) == len(columns))
        is_likely = is_bare or is_named or (is_soft and (adds_up or is_evident))
        if (is_likely and (adds_up or len(seen) >= fewest)) or (
            request.is_chosen and len(group) > 1
        ):
            unproven = [
                group[key]
                for key in (set(members) - set(seen) if request.logits and is_bare else ())
                if not (is_numeral(group[key]) or -np.inf in columns[key].sample)
            ]
            names = {key: group[key] for key in members}
            rank = is_soft, len(seen), adds_up != request.logits, is_named
            ranked.append((rank, ClassColumns(names, [] if request.is_chosen else unproven)))
    if not ranked:
        return None
    top, best = max(ranked, key=lambda entry: entry[0])
    for rank, rival in ranked:
        if rank == top and rival.names.keys() != best.names.keys():
            one, other = (listed([columns[key].name for key in c.names], 3) for c in (best, rival))
            raise ValueError(
                f"the predictions could be {one} or {other}: choose with {request.wording.columns}"
            )
    return best


def _adds_up(columns: list[Column]) -> bool:
    return len(columns) > 1 and add_up(np.column_stack([c.sample for c in columns])).mean() > 0.5


def _members(
    columns: dict[int, Column], group: dict[int, str], seen: list[int], request: Request
) -> list[int]:
    """Tell classes that do not occur from other columns."""
    is_bare = group[seen[0]] == columns[seen[0]].name
    if not request.logits:
        run = list(group)
        if is_bare or not _adds_up([columns[key] for key in run]):
            run = _nearest_to_one(columns, run, seen)
        if _adds_up([columns[key] for key in run]):
            return run
    if all(is_numeral(group[key]) for key in seen):
        return [key for key in group if is_numeral(group[key])]
    if not is_bare:
        return list(group)

    def may_be_logit(column: Column) -> bool:
        is_loss = column.name.casefold() in ("loss", "weight") and column.lies_within(0, np.inf)
        return not is_loss and (column.has_fractions or -np.inf in column.sample or are_whole)

    are_whole, sure = not any(columns[key].has_fractions for key in seen), set(seen)
    return [key for key in group if key in sure or (request.logits and may_be_logit(columns[key]))]


def _nearest_to_one(columns: dict[int, Column], keys: list[int], seen: list[int]) -> list[int]:
    """Class columns stand together, so any others are likely at the ends."""
    rows = np.nan_to_num([columns[key].sample for key in keys]).clip(-1e3, 1e3)
    before = np.cumsum([0 * rows[0], *rows], axis=0)
    starts = range(min(keys.index(seen[0]), _MOST_STRAY_COLUMNS) + 1)
    stops = range(max(keys.index(seen[-1]) + 1, len(keys) - _MOST_STRAY_COLUMNS), len(keys) + 1)
    runs = [(keys[a:b], before[b] - before[a]) for a in starts for b in stops]
    runs.append((seen, rows[np.isin(keys, seen)].sum(axis=0)))
    errors = [np.minimum(abs(sums - 1), abs(sums / 100 - 1)).clip(0, 1).mean() for _, sums in runs]
    bar = min(errors) + _ROUNDING
    nearest = [run for (run, _), error in zip(runs, errors, strict=True) if error <= bar]
    # Tiny probabilities make a class, and a column of zeros does not.
    return max(nearest, key=lambda run: (sum(columns[key].has_fractions for key in run), -len(run)))
