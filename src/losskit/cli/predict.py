import json
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated

from typer import Option

from losskit.cli import console, options
from losskit.cli.reading import reads_tables
from losskit.tables.dialect import Dialect, is_parquet, is_workbook

_SPOOLED_IN_MEMORY = 4 << 20


@reads_tables
def predict(
    model: options.Model,
    data: options.DataFiles = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the CSV here, not to the screen."),
    ] = None,
    example: options.Example = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Copy these columns into the result.")
    ] = None,
    *,
    dialect: Dialect,
    as_json: options.Json = False,
) -> None:
    """Write a prediction for each row of a table, as CSV. Columns are matched by name."""
    from losskit import nn
    from losskit.cli import arguments
    from losskit.experiments.prediction import Predictions, predictions_for
    from losskit.experiments.prediction_formats import csv_chunks, json_chunks

    output = None if output == Path("-") else output
    arguments.check_outputs([output], [model, *(data or [])])
    if output and (is_parquet(output) or is_workbook(output) or output.suffix.lower() == ".gz"):
        raise ValueError(f"predict writes CSV: name a .csv file, not {output}")
    loaded, keep = nn.load(model), keep or []
    source = (
        predictions_for(loaded, data, dialect, keep)
        if data and not example
        else nullcontext(Predictions(loaded, arguments.table(data, example, dialect, ()), keep))
    )
    with source as predictions:
        header, batches = predictions.header, predictions.batches
        if as_json and not output:
            with _spooled(json_chunks(header, batches)) as items:
                _show_json({"rows": predictions.rows, "notes": predictions.notes}, items)
            return

        def chunks() -> Iterator[bytes]:
            yield from csv_chunks(header, batches)
            # Before the rows are shown, in case a reader such as head stops early.
            for note in [] if as_json else predictions.notes:
                console.tell(note)

        _write_whole(chunks(), output)
    if as_json:
        console.show_json({"rows": predictions.rows, "notes": predictions.notes})
    elif output:
        console.tell(f"Wrote {output}.")


def _write_whole(chunks: Iterable[bytes], output: Path | None) -> None:
    """Nothing is written for a table that is refused, though its last row may be the cause."""
    from losskit._files import replacing

    if output and not output.is_symlink() and (output.is_file() or not output.exists()):
        with replacing(output) as file:
            file.writelines(chunks)
        return
    # What has gone into a pipe cannot be taken back.
    with (
        _spooled(chunks) as spool,
        replacing(output) if output else nullcontext(sys.stdout.buffer) as file,
    ):
        shutil.copyfileobj(spool, file)


@contextmanager
def _spooled(chunks: Iterable[bytes]) -> Iterator[IO[bytes]]:
    with SpooledTemporaryFile(_SPOOLED_IN_MEMORY) as spool:
        for chunk in chunks:
            spool.write(chunk)
        spool.seek(0)
        yield spool


def _show_json(result: dict[str, object], predictions: IO[bytes]) -> None:
    opening = json.dumps(result, indent=2).removesuffix("\n}")
    sys.stdout.buffer.write(f'{opening},\n  "predictions": ['.encode())
    shutil.copyfileobj(predictions, sys.stdout.buffer)
    sys.stdout.buffer.write(b"\n  ]\n}\n")
