"""How much flash and RAM an exported model needs.

Tables are counted. The allowances for code are rounded up from real builds, to which the tests
hold them.
"""

from losskit.export.plan import Plan, choices

# Bytes on a Cortex-M4F at -Os, with newlib-nano.
_C_CODE, _C_CLASSES, _C_EXP, _C_DOUBLES, _C_TEXT = 1300, 400, 850, 2500, 2700
_C_PER_LAYER, _C_PER_CATEGORY, _C_EXACT = 40, 100, 400
# Of RAM: the functions' frames, and what the library's expf adds with its errno.
_C_FRAMES, _C_ERRNO = 300, 140
_WORD = 4

# Bytes of class files from javac 17, and of a 64-bit JVM's heap.
_JAVA_CODE, _JAVA_CLASSES, _JAVA_TEXT, _JAVA_EXACT = 7600, 2200, 4400, 1000
_JAVA_PER_LAYER, _JAVA_PER_COLUMN, _JAVA_PER_CATEGORY, _JAVA_PER_NAME = 60, 125, 2150, 70
_JAVA_HEAP, _JAVA_OBJECT = 4000, 24


def of_c(plan: Plan, real: str, strings: list[str], key_size: int) -> tuple[int, int]:
    """Flash if every function is called, and RAM during the deepest call."""
    real_size = {"float": 4, "double": 8}[real]
    readings = real_size * len(plan.columns)
    outputs = plan.trials.answers.shape[1]
    tables = (
        _WORD * (plan.parameters + sum(column.feature.width for column in plan.categories))
        + len(plan.numbers) * (5 * real_size + 2 * _WORD)
        + len(plan.trials.readings) * readings
        + plan.trials.answers.size * (_WORD if plan.target.classes else real_size)
    )
    names = [*(column.feature.name for column in plan.columns), *(plan.target.classes or ())]
    # Equal strings are stored once.
    text = _WORD * len(names + strings) + sum(len(s.encode()) + 1 for s in {*names, *strings})
    has_exp = bool(
        plan.target.classes or plan.largest_logarithm or plan.activation in ("tanh", "sigmoid")
    )
    code = (
        _C_CODE
        + _C_CLASSES * bool(plan.target.classes)
        + _C_EXP * has_exp
        + _C_DOUBLES * (real == "double")
        + _C_TEXT * bool(plan.categories)
        + _C_EXACT * bool(plan.exact_names)
        + _C_PER_LAYER * len(plan.layers)
        + _C_PER_CATEGORY * len(plan.categories)
    )
    # The self-test holds readings and two results, and a prediction builds a third.
    prediction = _WORD * (sum(plan.buffers) + 3 * outputs) + readings
    stack = max(prediction, key_size * bool(strings)) + _C_FRAMES
    return tables + text + code, stack + _C_ERRNO * has_exp


def of_java(plan: Plan, table_bytes: int) -> tuple[int, int]:
    """The class files, and the heap: the tables both as text and as numbers, and the buffers."""
    categories = [column.feature for column in plan.categories]
    names = [*(plan.target.classes or ()), *(n for each in categories for n in choices(each))]
    columns = [column.feature.name for column in plan.columns]
    # A name is text, an identifier, and for a column also a type.
    text = table_bytes + 3 * sum(len(name.encode()) for name in names + columns)
    code = (
        _JAVA_CODE
        + _JAVA_CLASSES * bool(plan.target.classes)
        + _JAVA_PER_LAYER * len(plan.layers)
        + _JAVA_TEXT * bool(categories)
        + _JAVA_EXACT * bool(plan.exact_names)
        + _JAVA_PER_CATEGORY * len(categories)
        + _JAVA_PER_COLUMN * len(columns)
        + _JAVA_PER_NAME * len(names)
    )
    numbers = _WORD * (plan.parameters + sum(plan.buffers))
    numbers += 8 * (plan.trials.readings.size + plan.trials.answers.size)
    # A row of weights is one object, a name or a column about eight, and an enum 44 more.
    objects = sum(map(len, plan.layers)) + 8 * len(names + columns) + 44 * len(categories)
    return text + code, text + numbers + _JAVA_HEAP + _JAVA_OBJECT * objects
