"""The names of columns: what they give away, and how messages list them."""

import re

IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|index|idx)$|^(row|#|no\.?|unnamed: ?\d+)$)|[a-z]I[dD]$"
)
TIME_WORDS = re.compile("date|datetime|time|timestamp|epoch|millis")


def has_word(name: str, words: re.Pattern[str]) -> bool:
    """Whether one of the words of a name such as `matchTime` or `Match_Time` fits the pattern."""
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(words.fullmatch(word.lower()) for word in found)


def listed(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:40]) for name in names[:most]) + more


def as_typed(name: str) -> str:
    """As an argument on a command line."""
    return name if re.fullmatch(r"[\w./-]+", name) else f'"{name}"'
