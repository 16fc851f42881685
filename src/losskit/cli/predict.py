import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from losskit.cli import console, options


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from losskit train.")],
    data: options.Data = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the CSV here, not to the screen."),
    ] = None,
    example: options.Example = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Copy these columns into the result.")
    ] = None,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    missing: options.Missing = None,
    as_json: options.Json = False,
) -> None:
    """Write a prediction for each row of a table, as CSV. Columns are matched by name."""
    from losskit import nn
    from losskit._files import replacing
    from losskit.cli import arguments
    from losskit.experiments.prediction import Predictions
    from losskit.tables.roles import chosen_columns

    arguments.check_outputs([output], [model, data])
    loaded = nn.load(model)
    form = arguments.dialect(encoding, separator, decimal, header, missing)
    form = replace(form, doubts_points=loaded.decimal_commas)
    names = [feature.name for feature in loaded.features]
    table = arguments.table(data, example, form, names, keep_empty=True)
    predictions = Predictions(loaded, table, sorted(chosen_columns(table, keep or ())))
    if output:
        with replacing(output) as file:
            file.writelines(predictions.csv_chunks())
    if as_json:
        result = {"rows": predictions.rows, "notes": predictions.notes}
        console.show_json(result if output else result | {"predictions": predictions.records()})
        return
    for note in predictions.notes:
        console.tell(note)
    if not output:
        sys.stdout.buffer.writelines(predictions.csv_chunks())
