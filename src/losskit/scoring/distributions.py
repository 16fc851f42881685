"""Tell rounded probabilities from rows that are no distribution."""

import numpy as np

from losskit._types import Array

# What bfloat16, or two significant digits, can leave.
_SLACK = 0.005
_DECIMALS = range(2, 7)


def add_up(rows: Array) -> Array:
    """Which rows add up to 1, or to 100, within what rounding explains."""
    with np.errstate(invalid="ignore", over="ignore"):
        totals = np.einsum("ij->i", rows, dtype=np.float64)
        units = np.where(totals > 10, 100, 1)
        excess = totals / units - 1
        fits = np.abs(excess) <= _SLACK
        for decimals in _DECIMALS:
            step = 10.0**-decimals
            most = min(rows.shape[1] * step / 2, 0.5) + 1e-6
            if not (doubtful := np.flatnonzero(~fits & (np.abs(excess) <= most))).size:
                break
            steps = rows[doubtful] / (units[doubtful, None] * step)
            is_rounded = (np.abs(steps - np.rint(steps)) < 2e-7 / step).all(axis=1)
            # A zero cannot have been rounded up.
            most_above = np.count_nonzero(steps, axis=1) * step / 2 + 1e-6
            fits[doubtful] = is_rounded & (excess[doubtful] <= most_above)
    return fits & (rows >= 0).all(axis=1) if rows.size and not rows.min() >= 0 else fits


def are_percentages(chances: Array) -> bool:
    """For a single column. Logits are seldom all positive, and seldom so large."""
    return bool(50 <= chances.max() <= 100 and chances.min() >= 0 and np.mean(chances > 1) > 0.25)


def by_class(predictions: Array, are_logits: bool, unit: float) -> Array:
    """With a column for each class, as the kernels take them. A single column is the second."""
    if predictions.shape[1] > 1:
        return np.ascontiguousarray(predictions, None if predictions.dtype.kind == "f" else float)
    both = np.empty((len(predictions), 2))
    no, yes = both.T
    if are_logits:
        # Neither is ever +inf.
        np.minimum(predictions[:, 0], 0, out=yes)
        np.minimum(np.negative(predictions[:, 0], dtype=float), 0, out=no)
    else:
        yes[:] = predictions[:, 0] if unit == 1 else np.divide(predictions[:, 0], unit, dtype=float)
        np.subtract(1, yes, out=no)
    return both


def ranked(predictions: Array, positive: int, are_logits: bool, unit: float) -> Array:
    """For two classes, the positive one's logit or probability, with no rounding to add ties."""
    if predictions.shape[1] == 1:
        return predictions[:, 0] if unit == 1 else predictions[:, 0] / unit
    own, other = predictions[:, positive], predictions[:, 1 - positive]
    if are_logits:
        with np.errstate(over="ignore"):
            return np.subtract(own, other, dtype=float)
    return own if predictions.max() < 2 else own / np.where(own + other > 10, 100, 1)


def fault_of(row: Array, names: list[str], are_logits: bool, logits_option: str) -> str:
    """Why a row was refused."""
    hint = f"For logits, pass {logits_option}"
    if np.isnan(row).any():
        return f"there is no prediction for {names[np.isnan(row).argmax()]!r}"
    if are_logits:
        return "a logit is +inf" if row.max() > 0 else "every logit is -inf"
    if len(row) == 1 or row.min() < 0:
        return f"{row.min():g} for {names[row.argmin()]!r} is no probability. {hint}"
    return (
        f"the probabilities add up to {row.sum():.6g}, which is too far from 1 for rounding. Is a "
        f"class's column missing, or one too many? {hint}"
    )
