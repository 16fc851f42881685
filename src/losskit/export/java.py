"""A model as a Java 17 class."""

import re
from collections.abc import Iterable, Sequence

from losskit._types import Array
from losskit.export import footprint
from losskit.export.identifiers import Scope, with_letter_first
from losskit.export.plan import Plan, choices, gap_spellings
from losskit.export.reserved import JAVA_TYPES, JAVA_WORDS
from losskit.export.source import Source, packed, render, shown
from losskit.tables.encoding import FARTHEST
from losskit.tables.labels import exact_only

_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# A string constant holds 65,535 bytes, and a line up to 100.
_BLOCK_LINES = 600
_BLOCK_INDENT = 8


def check_names(name: str, package: str | None) -> None:
    if not _IDENTIFIER.fullmatch(name) or name in JAVA_WORDS | JAVA_TYPES:
        raise ValueError(
            f"a Java class takes its file's name, and this one cannot be called {name!r}: "
            "choose a name like GamePieces.java"
        )
    parts = [] if package is None else package.split(".")
    if parts[:1] == ["java"] or not all(
        _IDENTIFIER.fullmatch(part) and part not in JAVA_WORDS for part in parts
    ):
        raise ValueError(f"the package is {package!r}, but must be a name like frc.robot")


def source(plan: Plan, name: str, package: str | None) -> Source:
    members = Scope(JAVA_WORDS.__contains__)
    fields = members.claim([column.feature.name for column in plan.columns], _field, "reading")
    labels = Scope(lambda constant: constant == "UNSURE")
    label_constants = labels.claim(plan.target.classes or [], _constant, "name")
    renamed = members.renamed + [(own, f"Label.{given}") for own, given in labels.renamed]

    # Fields differ in more than letter case, so types named after them do too.
    taken = {other.lower() for other in (*JAVA_TYPES, name)}
    types, constants, exact = {}, {}, {}
    for category, place, _ in plan.categories:
        stem = fields[place][0].upper() + fields[place][1:]
        types[place] = f"{stem}_Category" if stem.lower() in taken else stem
        scope = Scope(lambda constant: constant in ("MISSING", "UNSEEN"))
        constants[place] = scope.claim_choices(choices(category), _constant, "MISSING")
        constant_of = dict(zip(choices(category), constants[place], strict=True))
        exact[place] = [constant_of[own] for own in exact_only(category.names)]
        renamed += [(own, f"{types[place]}.{given}") for own, given in scope.renamed]

    tables = {
        "numbers": _blocks(_number_rows(plan)),
        "trials": _blocks(_rows(plan.trials.readings, "")),
        "answers": _blocks(_rows(plan.trials.answers, ".7g" if plan.target.classes else "")),
        # Nine digits tell every float32 apart, even when read as a double.
        **{f"layer{n}": _blocks(_rows(layer, ".9g")) for n, layer in enumerate(plan.layers, 1)},
    }
    text = render(
        "class.java.jinja",
        {"comment": _comment, "string": _string, "choices": choices, "gaps": gap_spellings},
        plan=plan,
        name=name,
        package=package,
        farthest=FARTHEST,
        fields=fields,
        labels=label_constants,
        types=types,
        constants=constants,
        exact=exact,
        tables=tables,
    )
    table_bytes = sum(len(table) - _BLOCK_INDENT * table.count("\n") for table in tables.values())
    return Source("Java", text, *footprint.of_java(plan, table_bytes), renamed)


def _field(words: list[str]) -> str:
    first, *others = with_letter_first(words)
    # Without a mark between digits, 1.5 would read as 15.
    return re.sub(r"(?<!\d)_|_(?!\d)", "", "_".join([first, *map(str.capitalize, others)]))


def _constant(words: list[str]) -> str:
    return "_" * words[0][0].isdigit() + "_".join(words).upper()


def _number_rows(plan: Plan) -> Iterable[list[str]]:
    for number, place, first_input in plan.numbers:
        statistics = map(float, (number.mean, number.scale, number.fill, *number.limits))
        yield [*map(str, (place, first_input, int(number.marks_gaps), *statistics))]


def _rows(table: Array, form: str) -> Iterable[list[str]]:
    return ([format(number, form) for number in row] for row in table.tolist())


def _blocks(rows: Iterable[Sequence[str]]) -> str:
    """Text blocks, as arguments. Array literals are code, of which a method holds only 64 kB."""
    lines = [line for row in rows for line in packed(row, _BLOCK_INDENT, "").split("\n")]
    margin = " " * _BLOCK_INDENT
    return ", ".join(
        "\n".join(['"""', *lines[start : start + _BLOCK_LINES], f'{margin}"""'])
        for start in range(0, len(lines), _BLOCK_LINES)
    )


def _string(text: str) -> str:
    """In ASCII, since javac 17 reads a file in the platform's encoding."""
    raw = text.encode("utf-16-be")
    units = [int.from_bytes(raw[n : n + 2]) for n in range(0, len(raw), 2)]
    return f'"{"".join(map(_escaped, units))}"'


def _escaped(unit: int) -> str:
    if 32 <= unit < 127:
        return "\\" * (chr(unit) in '"\\') + chr(unit)
    # Java unfolds \u000a before it parses, so that it would end the line.
    return f"\\{unit:03o}" if unit < 128 else f"\\u{unit:04x}"


def _comment(name: str) -> str:
    """`name` for Javadoc, with entities for all that Java, Javadoc or HTML would act on."""
    return re.sub(r"[^ -~]|[\\*@<>&{}]", lambda found: f"&#{ord(found[0])};", shown(name))
