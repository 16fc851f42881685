from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from losskit.cli import column_options, console, options
from losskit.cli.reading import reads_tables
from losskit.tables.dialect import Dialect, unit_of


@reads_tables
def score(
    data: Annotated[
        list[Path],
        Argument(
            metavar="DATA",
            parser=options.table_path,
            help="Predictions and the truth: CSV, TSV, Parquet, .xlsx or .gz files, or -.",
        ),
    ],
    target: options.Target = None,
    logits: Annotated[
        bool, Option("--logits", help="The predictions are logits, not probabilities.")
    ] = False,
    positive: Annotated[
        str | None,
        Option(metavar="LABEL", help="Which of two classes is the yes, if not 1, true or yes."),
    ] = None,
    task: options.Task = None,
    columns: options.Columns = None,
    drop: options.Drop = None,
    keep_labels: column_options.KeepLabels = None,
    merge_labels: column_options.MergeLabels = None,
    report: options.Report = None,
    *,
    dialect: Dialect,
    as_json: options.Json = False,
) -> None:
    """Tell how good any model's saved probabilities, labels or numbers are."""
    from losskit._files import replacing
    from losskit.cli import arguments
    from losskit.scoring.files import score_files
    from losskit.scoring.reader import Choices
    from losskit.scoring.summary import sections

    arguments.check_outputs([report], data)
    reports, unit = report and arguments.reports(), unit_of(data[0])
    lists = (given or () for given in (columns, drop, keep_labels, merge_labels))
    choices = Choices(arguments.target(target, data), logits, positive, task, *lists)
    scores = score_files(data, dialect, choices)
    if report and reports:
        name = data[0].name + f" and {len(data) - 1} more" * (len(data) > 1)
        with replacing(report) as file:
            file.write(reports.score_report(name, scores, unit).encode())
    if as_json:
        console.show_json(scores.as_dict())
        return
    shown = [item for section in sections(scores, unit).values() for item in section]
    console.show([*shown, *[f"Wrote {report}."] * bool(report)])
