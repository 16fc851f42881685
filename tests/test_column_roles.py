"""Each rule that tells numbers, categories, identifiers and dates apart."""

import numpy as np
import pytest
from columns import Selected
from commands import saved

from losskit.tables.dialect import Dialect
from losskit.tables.labels import Labels
from losskit.tables.reading import read_table
from losskit.tables.selection import Choices, select

# Shuffled, so that nothing drifts.
ROWS = np.random.default_rng(0).permutation(100).tolist()


def use_of(folder, name, cell, **choices):
    columns = {name: [*map(cell, ROWS)], "x": np.sin(ROWS), "y": np.arange(100) % 2}
    try:
        selected = Selected(folder, columns, **choices)
    except ValueError as error:
        return str(error)
    kind = "category" if isinstance(selected.inputs.get(name), Labels) else "numbers"
    return selected.left_out.get(name, kind)


@pytest.mark.parametrize(
    "name",
    ["id", "userId", "Part ID", "uuid", "row_index", "idx", "#", "No.", "row", "Unnamed: 0", ""],
)
def test_identifiers(tmp_path, name):
    selected = Selected(tmp_path, {name: ROWS, "x": np.sin(ROWS), "y": np.arange(100) % 2})
    assert [*selected.left_out.values()] == ["an identifier"]


@pytest.mark.parametrize(
    "form",
    [
        "2024-01-{}",
        "{}/1/2024",
        "{}/1/24",
        "0{}.01.24",
        "10:0{}",
        "9:0{} AM",
        "{} Jan 24",
        "May {}th, 2024",
    ],
)
def test_dates_and_times(tmp_path, form):
    assert use_of(tmp_path, "when", lambda n: form.format(4 + n % 3)) == "a date or time"


@pytest.mark.parametrize(
    ("name", "cell", "use"),
    [
        ("acid", lambda n: n, "numbers"),
        ("refractive index", lambda n: 1 + n / 200, "numbers"),
        ("team_id", lambda n: n % 6, "numbers"),
        ("date", lambda n: 45_000 + n, "a date or time"),
        ("startTime", lambda n: 1.7e9 + n, "a date or time"),
        ("timestamp", lambda n: n / 50, "a date or time"),
        ("loop time", lambda n: 20_000.5 + n, "numbers"),
        ("c", lambda n: "", "empty"),
        ("c", lambda n: 7, "the same"),
        ("c", lambda n: "" if n % 2 else 7, "numbers"),
        ("c", lambda n: f"word {n % 50}", "category"),
        ("c", lambda n: f"word {n % 51}", "free text"),
        ("c", lambda n: f"word {n}" if n < 12 else "", "category"),
        # Numbers with some text are an error, and codes with some numbers are not.
        ("c", lambda n: "ERR" if n < 30 else n % 3, "is no number"),
        ("c", lambda n: "ERR" if n < 70 else n, "is no number"),
        ("c", lambda n: f"{n}x" if n < 40 else n / 8, "is no number"),
        ("c", lambda n: f"A{n}" if n < 20 else n, "free text"),
        ("c", lambda n: "many" if n < 70 else n % 3, "category"),
    ],
)
def test_uses(tmp_path, name, cell, use):
    assert use in use_of(tmp_path, name, cell)


def test_a_long_column_of_numbers_with_many_different_slips(tmp_path):
    rows = np.random.default_rng(0).permutation(300)
    with pytest.raises(ValueError, match="is no number"):
        Selected(tmp_path, {"c": [f"{n}x" if n < 20 else n for n in rows], "y": rows % 2})


def test_numerals_in_doubt_are_no_category(tmp_path):
    table = read_table(saved(tmp_path, "size;y\n" + "1,234;a\n5,678;b\n" * 9), Dialect(), ["y"])
    with pytest.raises(ValueError, match="--decimal"):
        select(table, Choices("y"))


def test_include_overrules_a_suspicion(tmp_path):
    assert use_of(tmp_path, "id", lambda n: n, include=["id"]) == "numbers"


@pytest.mark.parametrize(
    ("cell", "has_classes"),
    [(lambda n: n % 20, True), (lambda n: n % 21, False), (lambda n: n % 3 / 2, False)],
)
def test_few_whole_numbers_are_classes(tmp_path, cell, has_classes):
    truth = Selected(tmp_path, {"x": np.sin(ROWS), "y": [*map(cell, ROWS)]}).truth
    assert isinstance(truth, Labels) == has_classes


def test_a_short_table_of_whole_numbers_is_a_curve(tmp_path):
    assert not isinstance(Selected(tmp_path, {"x": ROWS[:9], "y": ROWS[9:18]}).truth, Labels)
