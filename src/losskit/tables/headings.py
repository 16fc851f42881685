"""Give each column a name of its own, and find columns by name."""

import re
from collections import Counter
from pathlib import Path

from losskit.tables.labels import fold
from losskit.tables.names import listed


def column_names(given: list[str]) -> list[str]:
    """A third column with no name is "column 3". Two called x are "x (1)" and "x (2)"."""
    names = [" ".join(name.split()) or f"column {n + 1}" for n, name in enumerate(given)]
    counts, numbers = Counter(names), Counter[str]()
    for n, name in enumerate(names):
        while counts[name] > 1 and names[n] in counts:
            numbers[name] += 1
            names[n] = f"{name} ({numbers[name]})"
    return names


def find_name(name: str, names: list[str], path: Path) -> int | None:
    """The index of the closest spelling. If several columns are as close, that is an error."""
    for key in (str, fold, _without_spaces):
        wanted = key(name)
        if found := [n for n, own in enumerate(names) if key(own) == wanted]:
            break
    else:
        numbered = re.compile(re.escape(wanted) + r"\(\d+\)").fullmatch
        found = [n for n, own in enumerate(names) if numbered(_without_spaces(own))]
        if len(found) < 2:
            return None
    if len(found) > 1:
        raise ValueError(
            f"{path} has {len(found)} columns called {name!r}, which go by "
            f"{listed([names[n] for n in found])}: name one of those, or rename the others"
        )
    return found[0]


def matching_order(wanted: list[str], first: Path, names: list[str], path: Path) -> list[int]:
    """For each of the `first` file's columns, its index in another, which must have no more."""
    exact = {name: n for n, name in enumerate(names)}
    found = [exact[name] if name in exact else find_name(name, names, path) for name in wanted]
    lacking = [name for name, n in zip(wanted, found, strict=True) if n is None]
    extra = [names[n] for n in sorted({*range(len(names))} - {*found})]
    if lacking or extra or len(wanted) != len(names):
        differences = [f"lacks {listed(lacking)}"] * bool(lacking)
        differences += [f"also has {listed(extra)}"] * bool(extra)
        raise ValueError(
            f"files that are read as one table need the same columns, but beside {first}, {path} "
            f"{' and '.join(differences) or 'has too few'}"
        )
    return [n for n in found if n is not None]


def _without_spaces(name: str) -> str:
    return fold(name.replace("_", " ")).replace(" ", "")
