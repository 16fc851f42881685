"""The options that choose `train`'s loss. Their values follow from the losses' definitions."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from losskit._trainable import losses_for, training_options

# Scores are left out, since the commands report and export probabilities.
_TASKS = [losses_for(output) for output in ("softmax", "sigmoid", "linear", "exp")]
_NAMES = tuple({name: None for losses in _TASKS for name in losses})
_OPTIONS = {
    option: None for losses in _TASKS for x in losses.values() for option in training_options(x)
}

if TYPE_CHECKING:
    _Name = str
else:
    _Name = Literal[_NAMES]

Loss = Annotated[
    _Name | None,
    Option(metavar="NAME", help=f"{', '.join(_NAMES)}. Picked for the task if not given."),
]
LossOptions = Annotated[
    list[str] | None,
    Option(
        "--loss-option",
        metavar="NAME=VALUE",
        help=f"An option of the loss, as in quantile=0.9: {', '.join(_OPTIONS)}. May be repeated.",
    ),
]


def parsed(texts: list[str] | None) -> dict[str, float | bool]:
    options: dict[str, float | bool] = {}
    for text in texts or ():
        name, _, value = map(str.strip, text.partition("="))
        if (name := name.replace("-", "_")) in options:
            raise ValueError(f"--loss-option sets {name} twice, but a model has one loss")
        flag = {"true": True, "false": False}.get(value.lower())
        try:
            options[name] = float(value) if flag is None else flag
        except ValueError:
            raise ValueError(
                f"--loss-option is {text!r}, but must be a name and one number, as in quantile=0.9"
            ) from None
    return options
