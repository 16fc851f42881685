"""A model as a C99 header."""

import hashlib
import re
from dataclasses import dataclass
from functools import partial

from losskit.export import footprint, spellings
from losskit.export.identifiers import Scope, with_letter_first, words_of
from losskit.export.plan import Plan, choices, gap_spellings
from losskit.export.reserved import C_HEADERS, C_MACRO, C_WORDS
from losskit.export.source import Source, render, shown, single
from losskit.tables.encoding import FARTHEST
from losskit.tables.labels import exact_only, tidy

# Up to this offset, float readings are within about 1e-6 of a standard deviation.
_FLOAT_OFFSET = 16
# Up to this one they are within 1e-4, which will do where a device has nothing better.
_SHORT_DOUBLE_OFFSET = 1000
# Categories count from here, so that a raw code or another column's constant is never taken for
# one. The last stays within a 16-bit int.
_FIRST_CATEGORY, _LAST_CATEGORY = 10_000, 32_767
# Room for the zeros in "1.000000", which a key drops.
_KEY_SLACK = 32
_OWN_CONSTANTS = "UNSURE CLASS_COUNT IN_FLASH READ_WEIGHT INFINITY_BITS KEY_SIZE"


@dataclass(frozen=True)
class _Enumeration:
    """The names of one category column in C."""

    stem: str
    first_value: int
    # For each of its choices, with the gap as MISSING.
    constants: list[str]
    keys: list[str]
    gaps: list[str]
    # The spellings that are tried before the keys, each with its constant.
    exact: dict[str, str]


def prefix_for(stem: str) -> str:
    """What every name in the header begins with."""
    words = words_of(stem)
    for is_unfit, reason in (
        (not words, "its functions take their names from it, in Latin letters"),
        # Windows and macOS ignore letter case.
        (stem.lower() in C_HEADERS, f"it would hide the C library's <{stem.lower()}.h>"),
    ):
        if is_unfit:
            raise ValueError(
                f"a header cannot be called {stem!r}, since {reason}: "
                "choose a name like game_pieces.h"
            )
    return "_".join(["model", *words] if words[0][0].isdigit() else words)


def source(plan: Plan, prefix: str) -> Source:
    members = Scope(lambda name: name in C_WORDS or re.fullmatch(rf"{prefix}_\w+_category", name))
    fields = members.claim(
        [column.feature.name for column in plan.columns],
        lambda words: "_".join(with_letter_first(words)),
        "reading",
    )
    stems = {n: f"{prefix}_{fields[n].rstrip('_')}" for _, n, _ in plan.categories}
    own = {f"{prefix.upper()}_{name}" for name in (*_OWN_CONSTANTS.split(), *plan.statuses)}
    own |= {f"{stem.upper()}_{name}" for stem in stems.values() for name in ("MISSING", "UNSEEN")}
    constants = Scope(lambda name: name in own or C_MACRO.fullmatch(name))
    labels = constants.claim(plan.target.classes or [], partial(_constant, prefix), "name")
    enumerations = _enumerations(plan, stems, constants)

    replacements = spellings.replacements(n for f, _, _ in plan.categories for n in f.names)
    compositions = spellings.compositions(plan.exact_names) if plan.exact_names else []
    keys = [key for each in enumerations.values() for key in (*each.keys, *each.gaps, *each.exact)]
    key_size = max((len(key.encode()) for key in keys), default=0) + _KEY_SLACK
    real = "float" if plan.offset <= _FLOAT_OFFSET else "double"
    text = render(
        "header.h.jinja",
        {
            "comment": _comment,
            "string": _string,
            "real": single if real == "float" else _double,
            "choices": choices,
        },
        plan=plan,
        p=prefix,
        P=prefix.upper(),
        real=real,
        needs_64_bits=plan.offset > _SHORT_DOUBLE_OFFSET,
        farthest=FARTHEST,
        digest=hashlib.sha256(repr((plan.columns, plan.target, plan.checksum)).encode()),
        fields=fields,
        labels=labels,
        enumerations=enumerations,
        replacements=replacements,
        compositions=compositions,
        key_size=key_size,
    )
    strings = (
        [*keys, *(piece for pair in replacements + compositions for piece in pair)] if keys else []
    )
    flash, ram = footprint.of_c(plan, real, strings, key_size)
    return Source("C", text, flash, ram, members.renamed + constants.renamed)


def _enumerations(plan: Plan, stems: dict[int, str], scope: Scope) -> dict[int, _Enumeration]:
    enumerations, first = {}, _FIRST_CATEGORY
    for category, place, _ in plan.categories:
        stem, names = stems[place], choices(category)
        constants = scope.claim_choices(names, partial(_constant, stem), f"{stem.upper()}_MISSING")
        strict = set(exact_only(category.names))
        # No text folds to the key "NUL", and no C string holds that character.
        keys = ["NUL" if "\0" in n or n in strict else spellings.key_of(n) for n in names]
        exact = {
            tidy(n): c
            for n, c in zip(names, constants, strict=True)
            if n in strict and "\0" not in n
        }
        enumerations[place] = _Enumeration(
            stem, first, constants, keys, gap_spellings(category), exact
        )
        first += len(names)
    if first > _LAST_CATEGORY:
        raise ValueError(
            f"the model has {first - _FIRST_CATEGORY:,} categories, and the limit for C is "
            f"{_LAST_CATEGORY - _FIRST_CATEGORY:,}: --drop the widest columns"
        )
    return enumerations


def _constant(prefix: str, words: list[str]) -> str:
    return "_".join([prefix, *words]).upper()


def _double(number: float) -> str:
    return repr(float(number))


def _string(text: str) -> str:
    """UTF-8 in octal, whose escapes, unlike those in hex, cannot swallow the next letter."""
    escaped = "".join(chr(b) if 32 <= b < 127 else f"\\{b:03o}" for b in _quoted_bytes(text))
    return f'"{escaped}"'


def _quoted_bytes(text: str) -> bytes:
    """With a backslash before each quote, each backslash, and what could form a trigraph."""
    return re.sub(r'["\\]|(?<=\?)\?', r"\\\g<0>", text).encode()


def _comment(name: str) -> str:
    """`name`, with a space in whatever would open or close a comment, or form a trigraph."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", shown(name))
