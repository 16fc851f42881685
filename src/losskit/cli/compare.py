from typing import Annotated

from typer import Option

from losskit.cli import column_options, console, options, split_options
from losskit.cli.reading import reads_tables
from losskit.tables.dialect import Dialect


@reads_tables
def compare(
    data: options.DataFiles = None,
    target: split_options.Targets = None,
    example: options.Example = None,
    report: options.Report = None,
    task: options.Task = None,
    hidden: options.Hidden = "16",
    activation: options.Activation = "tanh",
    optimizer: options.Optimizer = "sgd",
    learning_rate: options.LearningRate = None,
    momentum: options.Momentum = 0.0,
    batch_size: Annotated[int, Option(min=1, help="Rows in each step.")] = 32,
    steps: Annotated[int, Option(min=1, max=10_000_000, help="Steps for each run.")] = 5000,
    seeds: Annotated[int, Option(min=1, max=1000, help="Runs for each loss and start.")] = 5,
    goal: Annotated[
        float | None, Option(min=0, help="The accuracy, from 0 to 1, or the RMSE to race to.")
    ] = None,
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
    """Race the suitable losses on one network. It starts normally, then confidently wrong."""
    from losskit import nn
    from losskit._files import replacing
    from losskit.cli import arguments
    from losskit.experiments import comparison, records, summaries
    from losskit.experiments.dataset import Choices

    arguments.check_momentum(momentum, optimizer)
    arguments.check_outputs([report], [*(data or ()), test])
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
    dataset = split_options.load_dataset(
        data, example, dialect, choices, scoring, seed, always_holds_out=True
    )
    if dataset.target.classes and goal is not None and goal > 1:
        raise ValueError(f"--goal is an accuracy from 0 to 1: for {goal:g}%, pass {goal / 100:g}")
    if not as_json:
        console.show(summaries.dataset_summary(dataset))

    usual_rate = comparison.LEARNING_RATES[optimizer, dataset.task]
    rate = usual_rate if learning_rate is None else learning_rate
    settings = nn.Settings(
        optimizer=optimizer, learning_rate=rate, momentum=momentum, batch_size=batch_size
    )
    with console.progress("Comparing") as advance:
        race = comparison.compare(
            dataset, sizes, activation, settings, steps, range(seed, seed + seeds), goal, advance
        )

    if report and reports:
        with replacing(report) as file:
            file.write(reports.comparison_report(dataset, race).encode())
    if as_json:
        console.show_json(records.dataset_json(dataset) | records.comparison_json(dataset, race))
    else:
        console.show(
            [*summaries.comparison_summary(dataset, race), *[f"Wrote {report}."] * bool(report)]
        )
