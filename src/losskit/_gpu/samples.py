"""What every row program does with its samples: read labels and weights, skip, refuse and weigh."""

from typing import NamedTuple

import triton
import triton.language as tl

from losskit._gpu.arguments import power_of_two, scaled, store_rounded
from losskit._gpu.tiles import Block, Tile


class Inputs(NamedTuple):
    """Absent arrays are None, and the code for them is never generated."""

    tile: Tile
    prediction: tl.tensor
    target: tl.tensor
    class_weight: tl.tensor
    # Class weights count in this float64 unit, so that only their ratios have to fit float32.
    # A loss is proportional to them.
    class_unit: tl.tensor
    per_class_unit: tl.tensor
    # Other processes may hold earlier classes.
    first_class: tl.tensor
    # For each sample. A bad label is 0 here, and a sample that does not count is not read.
    label: tl.tensor
    has_bad_label: tl.tensor
    weight: tl.tensor
    counts: tl.tensor
    # In the type to compute in.
    zeros: tl.tensor


class Output(NamedTuple):
    # Rows of `samples` numbers.
    reports: tl.tensor
    samples: tl.tensor
    gradient: tl.tensor
    report_scale: tl.tensor
    gradient_scale: tl.tensor
    # If `gradient` holds a saved gradient to revise, what that would have to be multiplied by.
    ratio: tl.tensor


@triton.jit
def read_labels(
    tile: Tile, labels: tl.tensor, all_classes: tl.tensor, ignore_index: tl.tensor
) -> tl.tensor:
    """The labels, which of them are no class, and which samples are not ignored."""
    stored = tl.load(labels + tile.numbers, tile.exists, 0)
    stored = stored.to(tl.float64 if stored.dtype.is_floating() else tl.int64)
    label = tl.where((stored >= 0) & (stored < all_classes), stored, 0).to(tl.int32)
    counts = tile.exists
    if ignore_index is not None:
        counts &= stored != ignore_index
    return label, stored != label, counts


@triton.jit
def class_unit(class_weight: tl.tensor, largest: tl.tensor, label: tl.tensor) -> tl.tensor:
    """The unit and its inverse. Without `largest`, only the label's weight is used."""
    if class_weight is None:
        unit, inverse = 1.0, 1.0
    else:
        size = tl.load(class_weight + label if largest is None else largest).to(tl.float64)
        unit, inverse = power_of_two(size, class_weight.dtype.element_ty)
    return unit, inverse


@triton.jit
def load(job: Inputs, array: tl.tensor, block: Block, EVICTION: tl.constexpr) -> tl.tensor:
    """Among several samples, a mask for those that do not count would narrow the loads."""
    mask = block.inside & job.counts if block.inside.shape[0] == 1 else block.inside
    return tl.load(array + block.offsets, mask, 0, eviction_policy=EVICTION).to(job.zeros.dtype)


@triton.jit
def class_weights(job: Inputs, block: Block) -> tl.tensor:
    pointers = job.class_weight + job.first_class + block.columns
    weights = tl.load(pointers, block.columns_inside, 0)
    return scaled(weights, job.per_class_unit, job.zeros.dtype)


@triton.jit
def has_label(job: Inputs) -> tl.tensor:
    """Whether the label is among this process's classes."""
    column = job.label - job.first_class
    return job.counts & (column >= 0) & (column < job.tile.classes)


@triton.jit
def _label_offsets(job: Inputs) -> tl.tensor:
    return job.tile.starts + (job.label - job.first_class).to(tl.int64) * job.tile.stride


@triton.jit
def prediction_at_label(job: Inputs) -> tl.tensor:
    return tl.load(job.prediction + _label_offsets(job), has_label(job), 0).to(job.zeros.dtype)


@triton.jit
def class_weight_at_label(job: Inputs) -> tl.tensor:
    return scaled(tl.load(job.class_weight + job.label), job.per_class_unit, job.zeros.dtype)


@triton.jit
def class_index_at_label(job: Inputs) -> tl.tensor:
    return job.label.to(job.zeros.dtype)


@triton.jit
def _row(job: Inputs, output: Output, row: tl.constexpr) -> tl.tensor:
    return output.reports + row * output.samples.to(tl.int64) + job.tile.numbers


@triton.jit
def put(job: Inputs, output: Output, row: tl.constexpr, values: tl.tensor) -> None:
    tl.store(_row(job, output, row), values, job.tile.exists)


@triton.jit
def get(job: Inputs, output: Output, row: tl.constexpr) -> tl.tensor:
    return tl.load(_row(job, output, row), job.tile.exists, 0).to(job.zeros.dtype)


@triton.jit
def screened(job: Inputs, refused: tl.tensor, skipped: tl.tensor) -> tl.tensor:
    """Which samples count, and a factor that is NaN for the refused ones and otherwise 1."""
    refused = job.has_bad_label | refused
    return job.counts & (refused | ~skipped), tl.where(refused, float("nan"), job.zeros + 1)


@triton.jit
def report(
    job: Inputs, output: Output, row: tl.constexpr, values: tl.tensor, counts: tl.tensor
) -> tl.tensor:
    """In float64, so that under a mean only the weights' ratios have to fit float32."""
    factor = job.weight * output.report_scale * job.class_unit
    parts = tl.where(counts, values.to(tl.float64) * factor, 0.0 * output.report_scale)
    if output.reports is not None:
        put(job, output, row, parts)
    return parts


@triton.jit
def gradient_factor(job: Inputs, output: Output, mark: tl.tensor, counts: tl.tensor) -> tl.tensor:
    """A `grad_output` of 0 skips a sample, even one that holds NaN."""
    factor = job.weight * output.gradient_scale * job.class_unit
    return factor.to(mark.dtype) * mark, counts & (factor != 0)


@triton.jit
def _entries(
    output: Output,
    offsets: tl.tensor,
    inside: tl.tensor,
    values: tl.tensor,
    counts: tl.tensor,
    REVISED: tl.constexpr,
) -> tl.tensor:
    values = tl.where(counts, values, 0.0)
    if output.ratio is not None:
        saved = tl.load(output.gradient + offsets, inside, 0).to(values.dtype)
        values = REVISED(tl.broadcast(values, saved)[0], saved, output.ratio, None, values.dtype)[0]
    return values


@triton.jit
def write(
    output: Output, block: Block, values: tl.tensor, counts: tl.tensor, REVISED: tl.constexpr
) -> None:
    pointers = output.gradient + block.offsets
    if output.ratio is None and counts.shape[0] == 1:
        # Two masks cost less than a choice for each class.
        store_rounded(pointers, values, block.inside & counts)
        store_rounded(pointers, tl.zeros_like(values), block.inside & ~counts)
    else:
        values = _entries(output, block.offsets, block.inside, values, counts, REVISED)
        store_rounded(pointers, values, block.inside)


@triton.jit
def label_entry(
    job: Inputs, output: Output, value: tl.tensor, counts: tl.tensor, REVISED: tl.constexpr
) -> tl.tensor:
    return _entries(output, _label_offsets(job), has_label(job), value, counts, REVISED)


@triton.jit
def write_label(job: Inputs, output: Output, entry: tl.tensor) -> None:
    # Another thread has written this entry too, and has to be done.
    tl.debug_barrier()
    store_rounded(output.gradient + _label_offsets(job), entry, has_label(job))
