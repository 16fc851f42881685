"""Find columns that are named after the classes."""

from collections import defaultdict

import numpy as np

from losskit.scoring.candidates import Column, Request, Truth
from losskit.scoring.distributions import add_up
from losskit.scoring.names import names_prediction, splits
from losskit.tables.names import listed
from losskit.tables.numerals import is_numeral

_MOST_STRAY_COLUMNS = 20
# Among up to this many classes, with this many rows for each, each is last in some row.
_FEW_CLASSES, _ROWS_PER_CLASS = 10, 10
# What float32 leaves in the sum of a row.
_ROUNDING = 1e-7


def class_columns(columns: dict[int, Column], truth: Truth, request: Request) -> dict[int, str]:
    """The columns that have labels in their names, all alike, with the class of each."""
    groups: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for key, column in columns.items():
        for prefix, core, suffix in () if column.is_text else splits(column.name):
            groups[prefix.casefold(), suffix.casefold()][key] = core
    ranked = []
    for affixes, group in sorted(groups.items(), key=lambda item: len("".join(item[0]))):
        seen = [key for key, core in group.items() if truth.has(core)]
        if not seen or (request.is_chosen and len(group) < len(columns)):
            continue
        members = [*group] if request.is_chosen else _members(columns, group, seen, request.logits)
        adds_up, is_named = _add_up(columns, members), names_prediction(" ".join(affixes))
        is_soft = not all(columns[key].is_hard for key in members)
        # Inputs have such names too: x1, or sex_0 and sex_1.
        is_evident = len(seen) > 1 and (not truth.are_numbers or len(members) == len(columns))
        is_likely = is_named or not any(affixes) or (is_soft and (adds_up or is_evident))
        is_chosen = request.is_chosen and len(group) > 1
        if is_chosen or (is_likely and 2 * len(seen) >= len(truth.labels)):
            rank = is_soft, len(seen), adds_up != request.logits, is_named
            ranked.append((rank, {key: group[key] for key in members}))
    top, best = max(ranked, key=lambda entry: entry[0], default=(None, {}))
    if rivals := [group for rank, group in ranked if rank == top and {*group} != {*best}]:
        one, other = (listed([columns[key].name for key in keys], 3) for keys in (best, rivals[0]))
        hint = f"choose with {request.wording.columns}"
        raise ValueError(f"the predictions could be {one} or {other}: {hint}")
    return best


def unproven_logits(columns: dict[int, Column], group: dict[int, str]) -> list[str]:
    """Names that are classes only if some row has that label, since logits have no sum to check.

    A bare name may be anything. So may a column that ranks as no absent class would: `logit_max`.
    """
    names, logits = [*group.values()], np.column_stack([columns[key].sample for key in group])
    is_odd = np.array([columns[key].name == name for key, name in group.items()])
    if len(logits) >= _ROWS_PER_CLASS * len(names) and len(names) <= _FEW_CLASSES:
        is_odd |= ~(logits < np.sort(logits)[:, 1:2]).any(axis=0)
    elif len(logits) > 1:
        is_odd |= (logits == logits.max(axis=1, keepdims=True)).all(axis=0)
    return [name for name, odd in zip(names, is_odd, strict=True) if odd and not is_numeral(name)]


def _add_up(columns: dict[int, Column], keys: list[int]) -> bool:
    rows = np.column_stack([columns[key].sample for key in keys])
    return len(keys) > 1 and bool(add_up(rows).mean() > 0.5)


def _members(
    columns: dict[int, Column], group: dict[int, str], seen: list[int], are_logits: bool
) -> list[int]:
    """Tell classes that do not occur from other columns."""
    keys, is_bare = list(group), group[seen[0]] == columns[seen[0]].name
    if not are_logits:
        if not is_bare and _add_up(columns, keys):
            return keys
        if _add_up(columns, run := _nearest_to_one(columns, keys, seen)):
            return run
    if all(is_numeral(group[key]) for key in seen):
        return [key for key in keys if is_numeral(group[key])]

    def may_be_logit(column: Column) -> bool:
        is_loss = column.name.casefold() in ("loss", "weight") and column.lies_within(0, np.inf)
        return are_logits and column.has_fractions and not is_loss

    return [key for key in keys if not is_bare or key in seen or may_be_logit(columns[key])]


def _nearest_to_one(columns: dict[int, Column], keys: list[int], seen: list[int]) -> list[int]:
    """Class columns stand together, so any others are likely at the ends."""
    rows = np.nan_to_num([columns[key].sample for key in keys]).clip(-1e3, 1e3)
    before = np.cumsum([0 * rows[0], *rows], axis=0)
    starts = range(min(keys.index(seen[0]), _MOST_STRAY_COLUMNS) + 1)
    stops = range(max(keys.index(seen[-1]) + 1, len(keys) - _MOST_STRAY_COLUMNS), len(keys) + 1)
    runs = [(keys[start:stop], before[stop] - before[start]) for start in starts for stop in stops]
    runs.append((seen, rows[np.isin(keys, seen)].sum(axis=0)))
    errors = np.array([np.minimum(abs(s - 1), abs(s / 100 - 1)).clip(0, 1).mean() for _, s in runs])
    nearest = [runs[n][0] for n in np.flatnonzero(errors <= errors.min() + _ROUNDING)]
    # Tiny probabilities make a class, and a column of zeros does not.
    return max(nearest, key=lambda run: (sum(columns[key].has_fractions for key in run), -len(run)))
