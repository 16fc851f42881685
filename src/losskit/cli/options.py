"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from losskit.tables.dialect import STANDARD_INPUT


def table_path(name: str) -> Path:
    return STANDARD_INPUT if name == "-" else Path(name)


DataFiles = Annotated[
    list[Path] | None,
    Argument(
        metavar="DATA",
        parser=table_path,
        help="CSV, TSV, Parquet, .xlsx or .gz files, read as one table. - is standard input.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file from losskit train.")]
Example = Annotated[
    Literal["quadrants", "xor", "game-pieces", "flywheel"] | None,
    Option(help="A generated table, in the place of DATA."),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Report = Annotated[
    Path | None, Option(metavar="FILE.html", help="Write an offline page of charts.")
]

Encoding = Annotated[str, Option(help="The file's text encoding.")]
Separator = Annotated[
    str | None, Option(help="One character, 'tab' or 'spaces'. Found out if not given.")
]
Decimal = Annotated[
    Literal[".", ","] | None, Option(help="The decimal mark. Found out if not given.")
]
Header = Annotated[
    bool | None, Option(help="Whether a row names the columns. Found out if not given.")
]
Missing = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="A further spelling of a missing value. May be repeated."),
]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="A workbook's sheet: a name, or a number from 1.")
]
SkipBadRows = Annotated[
    bool, Option("--skip-bad-rows", help="Leave out malformed rows, and list their lines.")
]
CarryForward = Annotated[
    bool | None, Option(help="Whether an empty cell repeats the last reading above it.")
]

Target = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The true answers: a name, a number from 1, or 'last'."),
]
Task = Annotated[
    Literal["classification", "regression"] | None,
    Option(help="Picked from the target if not given."),
]
Columns = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="Use just these columns, as in a,b or 2-5."),
]
Drop = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Leave these out.")]
Category = Annotated[
    list[str] | None, Option(metavar="COLUMNS", help="Treat these as categories, even if numbers.")
]

Hidden = Annotated[str, Option(metavar="SIZES", help="Units in each hidden layer, or 'none'.")]
Activation = Annotated[Literal["relu", "tanh", "sigmoid"], Option(help="For the hidden layers.")]
Optimizer = Annotated[Literal["adam", "sgd"], Option(help="How gradients become steps.")]
LearningRate = Annotated[float | None, Option(help="Picked for the optimiser if not given.")]
Momentum = Annotated[float, Option(help="For SGD.")]
Seed = Annotated[int, Option(min=0, help="For the split, the first weights and the batches.")]
