from pathlib import Path
from typing import Annotated

from typer import Option

from losskit.cli import column_options, console, loss_options, options, split_options
from losskit.cli.reading import reads_tables
from losskit.tables.dialect import Dialect


@reads_tables
def train(
    data: options.DataFiles = None,
    target: split_options.Targets = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
    ] = None,
    example: options.Example = None,
    report: options.Report = None,
    task: options.Task = None,
    loss: loss_options.Loss = None,
    loss_option: loss_options.LossOptions = None,
    hidden: options.Hidden = "64,32",
    activation: options.Activation = "relu",
    optimizer: options.Optimizer = "adam",
    learning_rate: options.LearningRate = None,
    momentum: options.Momentum = 0.0,
    weight_decay: Annotated[float | None, Option(help="By default, less for more rows.")] = None,
    batch_size: Annotated[
        int | None, Option(min=1, help="Rows in each step. 32, or 256 for large tables.")
    ] = None,
    epochs: Annotated[int | None, Option(min=1, help="At most this many.")] = None,
    patience: Annotated[int | None, Option(min=1, help="Epochs to wait for a new best.")] = None,
    columns: options.Columns = None,
    drop: options.Drop = None,
    category: options.Category = None,
    include: column_options.Include = None,
    keep_labels: column_options.KeepLabels = None,
    merge_labels: column_options.MergeLabels = None,
    keep_outliers: column_options.KeepOutliers = None,
    test: split_options.Test = None,
    group: split_options.Group = None,
    split: split_options.Split = "auto",
    holdout: split_options.Holdout = None,
    folds: split_options.Folds = None,
    seed: options.Seed = 0,
    *,
    dialect: Dialect,
    as_json: options.Json = False,
) -> None:
    """Train a small network on a table, and score it on held-out rows."""
    from losskit import nn
    from losskit._files import replacing
    from losskit.cli import arguments
    from losskit.experiments import fitting, records, summaries
    from losskit.experiments.chosen_loss import ChosenLoss
    from losskit.experiments.dataset import Choices

    arguments.check_momentum(momentum, optimizer)
    arguments.check_outputs([output, report], [*(data or ()), test])
    reports, sizes = report and arguments.reports(), arguments.layer_sizes(hidden)
    choices = Choices(
        split_options.only_target(target, data),
        task,
        columns or (),
        drop or (),
        category or (),
        include or (),
        keep_labels or (),
        merge_labels or (),
        keep_outliers or (),
    )
    scoring = split_options.Scoring(test, group, split, holdout, folds)
    chosen = ChosenLoss(loss, loss_options.parsed(loss_option))
    dataset = split_options.load_dataset(
        data, example, dialect, choices, scoring, seed, loss=chosen
    )
    if not as_json:
        console.show(summaries.dataset_summary(dataset))

    given = {
        "learning_rate": learning_rate,
        "momentum": momentum,
        "weight_decay": weight_decay,
        "epochs": epochs,
        "patience": patience,
    }
    recipe = fitting.Recipe(sizes, activation, optimizer, batch_size, seed, given)
    with console.progress("Training") as advance:
        fit = fitting.fit(dataset, recipe, advance)

    if output:
        nn.save(fit.model, output)
    if report and reports:
        with replacing(report) as file:
            file.write(reports.training_report(dataset, fit).encode())
    if as_json:
        console.show_json(records.dataset_json(dataset) | records.fit_json(dataset, fit))
        return
    saved = f"Saved the model to {output}." if output else "To keep the model, pass -o MODEL."
    console.show(
        [*summaries.fit_summary(dataset, fit), saved, *[f"Wrote {report}."] * bool(report)]
    )
