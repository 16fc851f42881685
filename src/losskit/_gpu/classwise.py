"""The one kernel of all row programs."""

import triton
import triton.language as tl

from losskit._gpu import arguments
from losskit._gpu.samples import Inputs, Output, class_unit, read_labels
from losskit._gpu.tiles import own_tile


@triton.jit(
    do_not_specialize=["samples", "classes", "inner", "first_class", "all_classes", "ignore_index"],
    # A chunk of tokens can start anywhere.
    do_not_specialize_on_alignment=["labels", "weight", "reports", "upstream", "divisor"],
)
def classwise(
    prediction: tl.tensor,
    target: tl.tensor,
    labels: tl.tensor,
    weight: tl.tensor,
    class_weight: tl.tensor,
    largest_class_weight: tl.tensor,
    reports: tl.tensor,
    gradient: tl.tensor,
    value: tl.tensor,
    record: tl.tensor,
    upstream: tl.tensor,
    divisor: tl.tensor,
    latest: tl.tensor,
    fraction: tl.tensor,
    uniforms: tl.tensor,
    count_uniforms: tl.tensor,
    samples: tl.tensor,
    classes: tl.tensor,
    inner: tl.tensor,
    first_class: tl.tensor,
    all_classes: tl.tensor,
    ignore_index: tl.tensor,
    PROGRAM: tl.constexpr,
    COUNT: tl.constexpr,
    REVISED: tl.constexpr,
    REAL: tl.constexpr,
    SUMS: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    WIDTH: tl.constexpr,
    ACROSS: tl.constexpr,
    RAGGED: tl.constexpr,
) -> None:
    """The gradient may replace the prediction. See `arguments.py` for `value` to `fraction`.

    With `COUNT`, a lone program finds the divisor itself. Without `PROGRAM`, each program only
    stores its part of the divisor in `reports`.
    """
    if latest is not None:  # noqa: SIM102
        if arguments.is_saved(upstream, record, latest):
            return
    tile = own_tile(samples, classes, inner, ROWS, LANES, WIDTH, ACROSS, RAGGED, SUMS)
    zeros = tl.zeros((ROWS, 1), REAL)
    if labels is None:
        label, is_bad, counts = zeros.to(tl.int32), zeros != 0, tile.exists
    else:
        label, is_bad, counts = read_labels(tile, labels, all_classes, ignore_index)
    if weight is None:
        weights = tl.full((ROWS, 1), 1, tl.float64)
    else:
        weights = tl.load(weight + tile.numbers, tile.exists, 0).to(tl.float64)
        counts &= weights != 0
    unit, per_unit = class_unit(class_weight, largest_class_weight, label)
    job = Inputs(
        tile, prediction, target, class_weight, unit, per_unit,
        0 if first_class is None else first_class,
        label, is_bad, weights, counts, zeros,
    )  # fmt: skip

    if PROGRAM is None:
        tl.store(reports + tl.program_id(0), _total_count(job, count_uniforms, COUNT, REAL))
    else:
        actual, total = arguments.read_scaling(
            record, upstream, divisor if COUNT is None else None, latest
        )
        if COUNT is not None:
            if tl.num_programs(0) == 1:
                total = _total_count(job, count_uniforms, COUNT, REAL)
            else:
                total = tl.load(divisor)
        of_loss, of_gradient = arguments.scales(actual, total, fraction)
        ratio = None
        if latest is not None:
            ratio = zeros + (actual / tl.load(record)).to(REAL)
        output = Output(reports, samples, gradient, of_loss, of_gradient, ratio)
        parts = PROGRAM(job, output, REVISED, uniforms, REAL)
        if value is not None:
            arguments.deliver(tl.sum(parts), value, record, actual, total)


@triton.jit
def _total_count(
    job: Inputs, uniforms: tl.tensor, COUNT: tl.constexpr, REAL: tl.constexpr
) -> tl.tensor:
    """NaN if a weight is negative or infinite."""
    weights = tl.where((job.weight >= 0) & (job.weight < float("inf")), job.weight, float("nan"))
    return tl.sum(tl.where(job.counts, COUNT(job, uniforms, REAL) * weights, 0.0))
