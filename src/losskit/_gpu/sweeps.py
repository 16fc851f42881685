"""The passes that class kernels make over a tile's logits."""

from typing import NamedTuple

import triton
import triton.language as tl

from losskit._formulas import cross_entropy, softcap
from losskit._gpu.arguments import revised, store_rounded
from losskit._gpu.formulas import for_triton
from losskit._gpu.ops import exp_below
from losskit._gpu.tiles import EDGE_LANES, Tile, across_classes, block_of, blocks_in

_softcap = for_triton(softcap.softcap)
_smoothed, _masses_of = for_triton(cross_entropy.smoothed), for_triton(cross_entropy.masses_of)


class Job(NamedTuple):
    """Absent arrays and options are None, and the code for them is never generated."""

    tile: Tile
    # The samples that are read at all.
    counts: tl.tensor
    logits: tl.tensor
    shares: tl.tensor
    class_weight: tl.tensor
    reports: tl.tensor
    samples: tl.tensor
    smoothing: tl.tensor
    cap: tl.tensor
    # Other processes may hold more classes.
    first_class: tl.tensor
    all_classes: tl.tensor
    # Zeros in the shape and type of a number for each sample.
    zeros: tl.tensor


class Sums(NamedTuple):
    # e^(logit - top) of the classes below the top, and the number of those at it.
    others: tl.tensor
    ties: tl.tensor
    # As in `_formulas/cross_entropy.py`, without a label's own mass.
    gap: tl.tensor
    top_mass: tl.tensor
    other_mass: tl.tensor
    # The class weight of a soft target.
    weight: tl.tensor
    # The terms of `others`, each times its top - logit.
    gaps: tl.tensor


@triton.jit
def _logits(
    job: Job, offsets: tl.tensor, inside: tl.tensor, counts: tl.tensor, EVICTION: tl.constexpr
) -> tl.tensor:
    """-inf for samples that do not count. Among several, a mask for that would narrow the loads."""
    is_alone: tl.constexpr = offsets.shape[0] == 1
    mask = inside & counts if is_alone else inside
    logits = tl.load(job.logits + offsets, mask, float("-inf"), eviction_policy=EVICTION)
    logits = logits.to(job.zeros.dtype)
    return logits if is_alone else tl.where(counts, logits, float("-inf"))


@triton.jit
def capped(job: Job, logits: tl.tensor) -> tl.tensor:
    if job.cap is not None:
        logits, _ = _softcap(logits, job.cap)
    return logits


@triton.jit
def gap_of(job: Job, logits: tl.tensor, top: tl.tensor) -> tl.tensor:
    return tl.where(logits == top, 0.0, capped(job, top) - capped(job, logits))


@triton.jit
def exponential(job: Job, logits: tl.tensor, top: tl.tensor) -> tl.tensor:
    is_half: tl.constexpr = job.logits.dtype.element_ty.primitive_bitwidth == 16
    return exp_below(capped(job, logits), capped(job, top), is_half)


@triton.jit
def _masses(job: Job, columns: tl.tensor, offsets: tl.tensor, inside: tl.tensor) -> tl.tensor:
    """Each class's target times its class weight, smoothed and not."""
    shares = tl.zeros(offsets.shape, job.zeros.dtype)
    if job.shares is not None:
        shares = tl.load(job.shares + offsets, inside & job.counts, 0).to(shares.dtype)
    weights = inside.to(shares.dtype)
    if job.class_weight is not None:
        pointers = job.class_weight + job.first_class + columns
        weights = tl.load(pointers, columns < job.tile.classes, 0).to(shares.dtype)
    return _smoothed(shares, job.smoothing, job.all_classes) * weights, shares * weights


@triton.jit
def find_top(
    job: Job, top: tl.tensor, rest: tl.tensor, EDGE: tl.constexpr, LANES: tl.constexpr
) -> tl.tensor:
    """The top logit and `rest`, in one pass, going on from those given.

    Each lane keeps its own pair, so that no thread waits for another. A lane that has met nothing
    has the lowest finite top, and a `rest` of -1. Without a use for `rest`, only a maximum is left.
    """
    is_first = tl.arange(0, EDGE_LANES if EDGE else LANES)[None, :] == 0
    tops, rests = tl.where(is_first, top, no_top(job)), tl.where(is_first, rest, -1.0)
    for block in range(blocks_in(job.tile, EDGE, LANES)):
        _, offsets, inside = block_of(job.tile, block * LANES, EDGE, LANES)
        logits = _logits(job, offsets, inside, job.counts, "")
        is_higher = logits > tops
        lower, tops = tl.where(is_higher, tops, logits), tl.where(is_higher, logits, tops)
        ratio = exponential(job, lower, tops)
        rests = rests * tl.where(is_higher, ratio, 1.0) + ratio
    top = tl.max(tops, 1, keep_dims=True)
    is_top = tops == top
    others = across_classes(tl.where(is_top, rests, (rests + 1) * exponential(job, tops, top)))
    return top, others + (across_classes(is_top.to(top.dtype)) - 1)


@triton.jit
def no_top(job: Job) -> tl.tensor:
    if job.zeros.dtype == tl.float64:
        lowest = job.zeros - 1.7976931348623157e308
    else:
        lowest = job.zeros - 3.4028234663852886e38
    return lowest


@triton.jit
def no_sums(job: Job) -> tl.tensor:
    zeros = job.zeros.to(tl.float64)
    return Sums(zeros, zeros, zeros, zeros, zeros, zeros, zeros)


@triton.jit
def add_up(
    job: Job, top: tl.tensor, sums: Sums, EDGE: tl.constexpr, LANES: tl.constexpr
) -> tl.tensor:
    """In float64 from block to block. The sums that are not used compile to nothing."""
    others, ties, gap, top_mass, other_mass, weight, gaps = sums
    for block in range(blocks_in(job.tile, EDGE, LANES)):
        columns, offsets, inside = block_of(job.tile, block * LANES, EDGE, LANES)
        logits = _logits(job, offsets, inside, job.counts, "")
        is_top, below = logits == top, gap_of(job, logits, top)
        terms = tl.where(is_top, 0.0, exponential(job, logits, top))
        others += across_classes(terms)
        ties += across_classes(is_top.to(terms.dtype))
        gaps += across_classes(tl.where(terms == 0, 0.0, terms * below))
        if job.shares is not None or job.smoothing is not None:
            masses, weights = _masses(job, columns, offsets, inside)
            own_gaps, top_masses, other_masses = _masses_of(
                tl.where(inside, masses, 0.0), below, is_top
            )
            gap += across_classes(own_gaps)
            top_mass += across_classes(top_masses)
            other_mass += across_classes(other_masses)
            weight += across_classes(weights)
    return Sums(others, ties, gap, top_mass, other_mass, weight, gaps)


@triton.jit
def first_top(job: Job, top: tl.tensor, LANES: tl.constexpr) -> tl.tensor:
    """Minus the number of the first class at the top, so that a maximum merges such results."""
    found = job.zeros.to(tl.float64) + float("-inf")
    for block in range(blocks_in(job.tile, False, LANES)):
        columns, offsets, inside = block_of(job.tile, block * LANES, False, LANES)
        is_top = _logits(job, offsets, inside, job.counts, "") == top
        first = tl.min(tl.where(is_top, columns, job.tile.classes), 1, keep_dims=True)
        negated = -(first + job.first_class).to(tl.float64)
        found = tl.where(first < job.tile.classes, tl.maximum(found, negated), found)
    return found


class Slopes(NamedTuple):
    """What a sample's gradient is made of."""

    top: tl.tensor
    per_exponential: tl.tensor
    # The logit of a sole top class, or with labels the label's, and its slope.
    special: tl.tensor
    special_slope: tl.tensor
    counts: tl.tensor


@triton.jit
def _cap_slope(job: Job, slope: tl.tensor, logits: tl.tensor) -> tl.tensor:
    if job.cap is not None:
        slope *= _softcap(logits, job.cap)[1]
    return slope


@triton.jit
def write(
    job: Job,
    slopes: Slopes,
    factor: tl.tensor,
    gradient: tl.tensor,
    label: tl.tensor,
    ratio: tl.tensor,
    EDGE: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """All but the label's entry. Backwards, since what was read last is likeliest to be cached.

    With a `ratio`, `gradient` holds a saved gradient to revise.
    """
    top, counts = tl.where(slopes.counts, slopes.top, 0.0), slopes.counts
    per_exponential = tl.where(counts, slopes.per_exponential, 0.0)
    factor = tl.where(counts, factor, 0.0)
    blocks = blocks_in(job.tile, EDGE, LANES)
    for block in range(blocks):
        columns, offsets, inside = block_of(job.tile, (blocks - 1 - block) * LANES, EDGE, LANES)
        logits = _logits(job, offsets, inside, counts, "evict_first")
        slope = exponential(job, logits, top)
        if job.shares is not None or job.smoothing is not None:
            # Scaled last, so that what cancels does so alike for every `grad_output`.
            masses = tl.where(counts, _masses(job, columns, offsets, inside)[0], 0.0)
            slope = (slope * per_exponential - masses) * factor
        else:
            slope *= per_exponential * factor
        if job.shares is not None:
            is_special = (logits == slopes.special) & counts
            slope = tl.where(is_special, slopes.special_slope * factor, slope)
        slope = _cap_slope(job, slope, logits)
        if ratio is not None:
            saved = tl.load(gradient + offsets, inside, 0)
            slope = revised(slope, saved, ratio)
            if job.shares is None:
                # `write_label` still needs its saved entry.
                is_label = job.first_class + columns == label
                slope = tl.where(is_label & counts, saved.to(slope.dtype), slope)
        store_rounded(gradient + offsets, slope, inside)


@triton.jit
def write_label(
    job: Job,
    slopes: Slopes,
    factor: tl.tensor,
    gradient: tl.tensor,
    label: tl.tensor,
    ratio: tl.tensor,
) -> None:
    offsets, is_here = place_of(job, label)
    slope = _cap_slope(job, slopes.special_slope * factor, slopes.special)
    # Another thread has written this entry too, and has to be done.
    tl.debug_barrier()
    if ratio is not None:
        slope = revised(slope, tl.load(gradient + offsets, is_here & slopes.counts, 0), ratio)
    store_rounded(gradient + offsets, slope, is_here & slopes.counts)


@triton.jit
def place_of(job: Job, label: tl.tensor) -> tl.tensor:
    """A label's offset, and whether it is among these classes. If not, it must not be used."""
    column = label - job.first_class
    is_here = job.counts & (column >= 0) & (column < job.tile.classes)
    return job.tile.starts + column * job.tile.stride, is_here
