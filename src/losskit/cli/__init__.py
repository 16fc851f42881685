"""The `losskit` command. Commands import what they need when they run, so that help is quick."""

from typing import Annotated, Any

import typer

from losskit.cli.compare import compare
from losskit.cli.errors import plain_errors, with_plain_errors
from losskit.cli.explain import explain
from losskit.cli.explore import explore
from losskit.cli.export import export
from losskit.cli.predict import predict
from losskit.cli.process import orderly_exit
from losskit.cli.score import score
from losskit.cli.train import train


class _Program(typer.Typer):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        with orderly_exit(), plain_errors():
            return super().__call__(*arguments, **options)


app = _Program(
    help="Train, score and export small networks, and see what the choice of loss does.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"losskit {version('losskit')}", flush=True)
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", help="Print the version and exit.", callback=_show_version)
    ] = False,
) -> None:
    pass


for command in (train, compare, predict, score, export, explore):
    app.command()(with_plain_errors(command))
app.add_typer(explain, name="explain")
