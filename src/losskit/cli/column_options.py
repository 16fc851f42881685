"""The options that overrule how `train` and `compare` read a column."""

from typing import Annotated

from typer import Option

Include = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="Use these too, even if they look like a clock or an ID."),
]
KeepLabels = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="Here each spelling is a label: a and A differ, and NA is one."),
]
MergeLabels = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="Here a and A are one label, and NA is a missing value."),
]
KeepOutliers = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="Here values far from the rest are real, not glitches."),
]
