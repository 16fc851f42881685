"""What the names of columns and labels say about predictions."""

import re
from collections.abc import Iterator
from itertools import combinations

from losskit.tables.labels import label_key
from losskit.tables.numerals import is_numeral

# No, then yes. The first four pairs stand for each other, so that True finds p_1.
ANSWERS = [
    ("0", "1"),
    ("false", "true"),
    ("no", "yes"),
    ("negative", "positive"),
    ("-1", "1"),
    ("n", "y"),
]
_DIGITS = {label_key(pair[n]): label_key(str(n)) for pair in ANSWERS[:4] for n in (0, 1)}
_PREDICTION = re.compile(
    r"(.* )?(pred(s|icted|ictions?)?|prob(a|s|ability)?|logits?)( class| label)?|p|(y )?(score|hat)"
)

_TOKEN = re.compile(r"\d+|[A-Z]?[a-z]+|[^\W\d_]+|.")
# R puts a dot for each space or hyphen of a name, and others an underscore.
_JOINT = re.compile(r"(?<=\w)[._-](?=\w)")
_MOST_TOKENS = 24


def words_of(text: str) -> list[str]:
    return [token.casefold() for token in _TOKEN.findall(text) if token.isalnum()]


def names_prediction(name: str, target: str = "") -> bool:
    """As y_pred and churn_probability do, or predicted_price for the target price."""
    words, others = words_of(name), words_of(target)
    own = [word for word in words if word not in others]
    return any(_PREDICTION.fullmatch(" ".join(part)) for part in (words, own))


def splits(name: str) -> Iterator[tuple[str, str, str]]:
    """Each way to see a name as a class between a prefix and a suffix, as in `P(Note)`."""
    cuts = [0, *(token.end() for token in _TOKEN.finditer(name))]
    for start, stop in combinations(cuts if len(cuts) <= _MOST_TOKENS else [0, len(name)], 2):
        if (core := name[start:stop]) == core.strip():
            yield name[:start], core, name[stop:]


def keys_of(label: str, is_yes_or_no: bool) -> list[object]:
    """What a label may match, the likeliest first."""
    key = label_key(label)
    spaced = key if is_numeral(label) else label_key(_JOINT.sub(" ", label))
    return [key, _DIGITS.get(key, spaced) if is_yes_or_no else spaced]
