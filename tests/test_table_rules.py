"""Each rule for finding a table in a file, with a file that needs it and one that it must spare."""

import pytest
from commands import as_csv, contents, read, readings, saved

from losskit.tables.dialect import Dialect
from losskit.tables.reading import read_table

HEADER, *ROWS = TABLE = readings(30)
CLEAN = as_csv(TABLE)
NUMBERED = [f"column {n + 1}" for n in range(4)]
WORDS = as_csv([row[2:] for row in ROWS])
DIGITS = as_csv([[(n * k) % 7 for k in (2, 3, 4, 5)] for n in range(1, 31)])

# The text, the names that the caller expects, and the names that must be found.
HEADERS = {
    "years, by the target": ("2021,2022,2023,sum\n" + DIGITS.replace("\n", "a\n"), ["sum"], None),
    "years, by a model's inputs": ("2020,2021,2022,2023\n" + DIGITS, ["2020", "2021"], None),
    "a name that is also a label": ("colour,Note\n" + WORDS, ["Note"], None),
    "only words": ("colour,piece\n" + WORDS, ["last"], None),
    "only words, no header": (WORDS, ["last"], NUMBERED[:2]),
    "only numbers, no header": (as_csv([row[:2] for row in ROWS]), ["last"], NUMBERED[:2]),
    "a number is a position": (DIGITS, ["2"], NUMBERED),
    "pandas over whole numbers": ("0,1,2,3\n" + DIGITS, ["last"], None),
    "pandas with an index": (",0,1,2\n" + DIGITS, ["last"], ["column 1", "0", "1", "2"]),
    "a last column with no name": (CLEAN.replace("piece", ""), ["4"], [*HEADER[:3], "column 4"]),
    "NumPy's": ("# " + CLEAN, ["weight"], HEADER),
    "NumPy's, with spaces": ("# " + as_csv(TABLE, delimiter=" "), ["weight"], HEADER),
    "below a full row of settings": ("rate,50,mode,auto\n" + CLEAN, ["piece"], HEADER),
    "below a title with the target": ("Target:,piece\n" + CLEAN, ["piece"], HEADER),
    "below group names": ("Sensor,,Truth,\n" + CLEAN, ["last"], HEADER),
    "below padded titles": ("Day 2,,,\nA log,,,\n" + CLEAN, ["last"], HEADER),
    "below a wordy comment": ("# a b c d\n" + as_csv(TABLE, delimiter=" "), ["last"], HEADER),
    "a single column": ("mass\n" + "1,5\n" * 30, ["mass"], ["mass"]),
    "one of several names": ("piece\n" + CLEAN, ["piece", "count"], HEADER),
    "semicolons and decimal commas": ("1,5;a;2,5;b\n" * 30, ["last"], NUMBERED),
    "a stated separator": ("sep=:\n" + as_csv(TABLE, delimiter=":"), ["last"], HEADER),
    "tabs between words": ("a b\tc\n" + "red car\t1\n" * 30, ["last"], ["a b", "c"]),
    "tabs between lists": ("pixels\ty\n" + "1 2 3 4\t1\n" * 30, ["last"], ["pixels", "y"]),
    "commas between lists": ("1 2 3 4 5,1\n" * 30, ["last"], NUMBERED[:2]),
}


@pytest.mark.parametrize("form", HEADERS)
def test_finding_the_header(tmp_path, form):
    text, expected, names = HEADERS[form]
    table = read_table(saved(tmp_path, text), Dialect(), expected)
    assert (table.names, len(table)) == (names or text.split("\n")[0].split(","), 30)


def test_options_override_the_rules(tmp_path):
    assert len(read(saved(tmp_path, CLEAN), header=False)) == 31
    assert read(saved(tmp_path, DIGITS), header=True).names == ["2", "3", "4", "5"]
    assert read(saved(tmp_path, "sep=;\n" + CLEAN), separator=",").names == HEADER
    titled = saved(tmp_path, "piece\nx,piece\n" + "1,a\n" * 9)
    assert read(titled, separator=",").names == ["x", "piece"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("count,colour,piece\n" + "1,2,red,a\n" * 9, "line 1 names 3 columns, but the rows have 4"),
        ("colour,piece\n" + "".join(f"{n},2,red,a\n" for n in range(9)), "names 2 columns"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (CLEAN.splitlines()[0] + "\n" + "1,2,3,a\n" + "1,2\n" + "A note\n", "line 3 has 2 cells"),
        ("a,b,piece\n1,2\n", "line 2 has 2 cells"),
    ],
    ids=[
        "no row names",
        "two names short",
        "UTF-16 without a mark",
        "short above a note",
        "a short only row",
    ],
)
def test_doubts_are_refused(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(saved(tmp_path, content))


NAMED = "colour,piece\n" + WORDS
AMOUNTS = "piece,x\n" + "".join(f"{row[3]},{n + 1}\n" for n, row in enumerate(ROWS))
# The text, and how many rows are kept beyond the 30 of data.
ROWS_BELOW = {
    "a word on a short line": (CLEAN.replace("Note\n", "Note\nreset\n", 1), 0),
    "a comment with commas": (CLEAN.replace("Note\n", "Note\n# reset, again\n", 1), 0),
    "a word below numbers": (CLEAN + "Confidential,,,\n", 0),
    "a sentence below names": (NAMED + "Exported on Monday,\n", 0),
    "a name with no target": (NAMED + "red,\n", 1),
    "a sentence as the only column": ("piece\n" + "a b c\n" * 30, 0),
    "the sum of the one column of numbers": (AMOUNTS + ",465\n", 0),
    "a sum by chance in a few rows": ("piece,x\n" + "a,1\n" * 5 + "b,5\n", -24),
    "zeros sum to zero": ("x,y,piece\n" + "1,2,a\n-1,-2,b\n" * 15 + "0,0,a\n", 1),
    "a mean above the total": (CLEAN + "1,2,Mean,\n3,4,Subtotal,\n", 0),
    "a class called Total": (CLEAN + "1,2,red,Total\n3,4,red,Total\n", 2),
    "a label that ends in total": (CLEAN.replace("red", "red total", 1).replace("green", "max"), 0),
    "such a class beside a total": (CLEAN.replace("red", "red total") + "1,2,Total,\n", 0),
    "a last code that starts another": (AMOUNTS.replace("\n", "x\n") + "a,1", 1),
    "a sum of some columns": ("a,b,c,d,e,piece\n" + "1,2,3,4,5,x\n" * 30 + "30,60,,,,\n", 0),
    "a header with numbers again": ("0,1,piece\n" + "0.5,2,a\n" * 30 + "0,1,piece\n", 0),
    "a header of numbers is no row": ("0,1,2,3\n" + DIGITS + "0,1,2,3\n", 1),
    "an indexed header again": (",x,piece\n" + "1,2,a\n" * 30 + ",x,piece\n", 0),
}


@pytest.mark.parametrize("form", ROWS_BELOW)
def test_rows_that_are_no_data(tmp_path, form):
    text, more = ROWS_BELOW[form]
    assert len(read(saved(tmp_path, text))) == 30 + more


def test_only_empty_rows_between_others_keep_their_places(tmp_path):
    path = saved(tmp_path, "x,y\n1,2\n,\n  \n3,4\n,\nTotal,6\n,\n")
    table = read_table(path, Dialect(), ["x", "y"], keep_empty=True)
    assert contents(table) == {"x": [1, None, 3], "y": [2, None, 4]}
    path = saved(tmp_path, CLEAN + "Exported on Monday,,,\n,,,\n")
    assert len(read_table(path, Dialect(), HEADER, keep_empty=True)) == 30
