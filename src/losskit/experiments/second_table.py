"""Read the table of `--test` by the training table's columns."""

import numpy as np

from losskit.experiments.chosen_loss import check_domain
from losskit.experiments.folds import Columns, Fold, Part
from losskit.tables.encoding import Column, Number
from losskit.tables.labels import Labels
from losskit.tables.names import listed
from losskit.tables.roles import spellings
from losskit.tables.table import Table

# Some rows of any two large tables are equal by chance.
_MOST_COPIES = 0.05


def read_columns(table: Table, like: Columns) -> Columns:
    """Rows that have no target are left out of the table. All others are scored."""
    places = {name: table.find(name) for name in (*like.inputs, like.target_name)}
    found = {name: place for name, place in places.items() if place is not None}
    if missing := [name for name in places if name not in found]:
        raise ValueError(
            f"{table.path} lacks the column(s) {listed(missing)}. It has {listed(table.names, 12)}."
        )
    truth = _truth(table, found[like.target_name], like.truth)
    if not len(table):
        raise ValueError(f"{table.path} has no row with a value for {like.target_name!r}")
    check_domain(like.objective, table, found[like.target_name], truth)
    inputs = {
        name: (spellings if isinstance(values, Labels) else Table.checked_numbers)(
            table, found[name]
        )
        for name, values in like.inputs.items()
    }
    return Columns(inputs, like.target_name, truth, like.objective)


def _truth(table: Table, column: int, like: Column) -> Column:
    if not isinstance(like, Labels):
        table.leave_out(np.isnan(table.checked_numbers(column)), "no target")
        return table.numbers(column)
    labels = spellings(table, column)
    is_missing = labels.is_missing(like.names)
    table.leave_out(is_missing, "no target")
    labels = labels[~is_missing]
    codes = labels.places_in(like.names)
    if (is_new := codes < 0).any():
        raise ValueError(
            f"{table.cell_place(int(is_new.argmax()), column)}: training has no class "
            f"{listed(labels[is_new].present())}, only {listed(like.names)}. Correct the label, or "
            "give training some rows of that class"
        )
    return Labels(like.names, codes)


def differences(test: Columns, part: Part, fold: Fold) -> list[str]:
    """Notes on what may make a test table's score mislead."""
    notes, far, unseen = [], [], []
    for feature, values in zip(fold.features, test.inputs.values(), strict=True):
        if isinstance(feature, Number):
            assert not isinstance(values, Labels)
            lowest, highest = feature.limits
            far += [feature.name] * bool(np.any((values < lowest) | (values > highest)))
        else:
            assert isinstance(values, Labels)
            unseen += [feature.name] * bool(np.any(values.places_in(feature.names) < 0))
    if far:
        notes.append(f"Some readings of {listed(far)} lie far outside the training range.")
    if unseen:
        notes.append(f"Training did not see some of the categories of {listed(unseen)}.")
    # Equal rows have equal projections, and other rows next to never.
    direction = np.random.default_rng(0).normal(size=part.inputs.shape[1])
    own, trained = (np.einsum("ij,j->i", p.inputs, direction) for p in (part, fold.training))
    if (copies := np.isin(own, trained)).mean() > _MOST_COPIES:
        notes.append(
            f"{copies.sum():,} of its {len(own):,} rows have the inputs of a training row. Unless "
            "new data will repeat them too, the score is too good."
        )
    return notes
