"""Find a column such as `patient_id`, whose rows must stay on one side of a split."""

import numpy as np

from losskit.tables.encoding import Column
from losskit.tables.labels import Labels
from losskit.tables.names import IDENTIFIER_NAME
from losskit.tables.roles import chosen_columns
from losskit.tables.selection import Choices, Selection
from losskit.tables.table import Table

# With fewer values, or fewer for each class, the column is a category like any other.
_FEWEST_VALUES, _VALUES_PER_CLASS = 10, 3
# The target must change within a value's rows this many times less often than chance would have it.
_RARER = 10


def telling_identifier(table: Table, selection: Selection, choices: Choices) -> int | None:
    """An identifier whose rows share their target, so that any one of them gives the others away.

    One that only shifts the target, as a store does its sales, is a real input.
    """
    roles = selection.roles
    wanted = chosen_columns(table, [*choices.columns, *choices.include, *choices.categories])
    inputs = {n for n, role in roles.items() if role.values is not None}
    for n, role in roles.items():
        if n not in wanted and inputs - {n} and IDENTIFIER_NAME.search(role.name):
            # Most identifiers are numbers that never repeat, and need not be read as text.
            if len(np.unique(table.numbers(n))) == len(table):
                continue
            if _fixes_target(Labels.of(table.texts(n), table.stated_missing), selection.truth):
                return n
    return None


def _fixes_target(identifiers: Labels, truth: Column) -> bool:
    classes = len(truth.names) if isinstance(truth, Labels) else 0
    fewest = max(_FEWEST_VALUES, _VALUES_PER_CLASS * classes)
    if "" in identifiers.names or len(identifiers.names) < fewest:
        return False
    order = np.argsort(identifiers.codes, kind="stable")
    targets = (truth.codes if isinstance(truth, Labels) else truth)[order]
    is_repeat = np.diff(identifiers.codes[order]) == 0
    shares = np.unique(targets, return_counts=True)[1] / len(targets)
    by_chance = np.count_nonzero(is_repeat) * (1 - shares @ shares)
    changes = np.count_nonzero(is_repeat & (targets[1:] != targets[:-1]))
    return bool(_RARER * (changes + 1) <= by_chance)
