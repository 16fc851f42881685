"""The kernels of cross-entropy, and of the statistics of tokens."""

import triton
import triton.language as tl

from losskit._formulas import cross_entropy as formula
from losskit._gpu import phases, sweeps
from losskit._gpu.arguments import from_bits, is_saved, rescaling, scales
from losskit._gpu.formulas import for_triton
from losskit._gpu.ops import log1p
from losskit._gpu.sweeps import Job, Slopes, Sums
from losskit._gpu.tiles import own_tile

_masses_of = for_triton(formula.masses_of)
_sample_loss, _sample_slopes = for_triton(formula.sample_loss), for_triton(formula.sample_slopes)
_LAST_PHASE = tl.constexpr(3)


@triton.jit
def cross_entropy(
    logits: tl.tensor,
    labels: tl.tensor,
    shares: tl.tensor,
    weight: tl.tensor,
    class_weight: tl.tensor,
    reports: tl.tensor,
    gradient: tl.tensor,
    upstream: tl.tensor,
    expected: tl.tensor,
    latest: tl.tensor,
    divisor: tl.tensor,
    fraction: tl.tensor,
    samples: tl.tensor,
    classes: tl.tensor,
    inner: tl.tensor,
    first_class: tl.tensor,
    all_classes: tl.tensor,
    ignore_index: tl.tensor,
    smoothing: tl.tensor,
    z_loss: tl.tensor,
    cap: tl.tensor,
    PHASE: tl.constexpr,
    ONE_PASS: tl.constexpr,
    REAL: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    ACROSS: tl.constexpr,
    RAGGED: tl.constexpr,
) -> None:
    """Each sample's part of the loss, and its gradient, which may replace the logits.

    `ONE_PASS` finds the top and the sum together. That suits labels with no smoothing and no cap.
    """
    if expected is not None:  # noqa: SIM102
        if is_saved(upstream, expected, latest):
            return
    if smoothing is not None:
        smoothing = from_bits(smoothing, REAL)
    if cap is not None:
        cap = from_bits(cap, REAL)
    tile, zeros = own_tile(samples, classes, inner, ROWS, ACROSS, RAGGED), tl.zeros((ROWS, 1), REAL)
    counts, label, sample_weight = tile.exists, zeros.to(tl.int64), zeros.to(tl.float64) + 1
    if weight is not None:
        sample_weight = tl.load(weight + tile.numbers, tile.exists, 0).to(tl.float64)
        counts &= sample_weight != 0
    if labels is not None:
        label = tl.load(labels + tile.numbers, tile.exists, 0).to(tl.int64)
        counts &= label != ignore_index
    job = Job(
        tile, counts, logits, shares, class_weight, reports, samples, smoothing, cap, first_class,
        all_classes, zeros,
    )  # fmt: skip

    top, picked, rest = phases.extremes(job, label, PHASE, RAGGED, LANES)
    sums = sweeps.no_sums(job)
    if not ONE_PASS:
        sums = phases.totals(job, top, False, PHASE, RAGGED, LANES)
        rest = sums.others + (sums.ties - 1)
    if PHASE is None or PHASE == _LAST_PHASE:
        rest = phases.checked_rest(job, label, top, rest)
        loss, slopes = _loss_and_slopes(job, label, top, picked, rest, sums, z_loss, REAL)
        of_loss, of_slope = scales(upstream, divisor, fraction)
        if reports is not None:
            phases.put(job, 0, tl.where(slopes.counts, loss, 0.0) * sample_weight * of_loss)
        if gradient is not None:
            factor = (sample_weight * of_slope).to(REAL)
            # A `grad_output` of 0 skips a sample, even one that holds NaN.
            slopes = Slopes(
                slopes.top, slopes.per_exponential, slopes.special, slopes.special_slope,
                slopes.counts & (sample_weight * of_slope != 0),
            )  # fmt: skip
            ratio = None
            if expected is not None:
                ratio = rescaling(upstream, expected)
            # No thread may overwrite a logit that another has yet to read.
            tl.debug_barrier()
            sweeps.write(job, slopes, factor, gradient, label, ratio, False, LANES)
            if RAGGED:
                sweeps.write(job, slopes, factor, gradient, label, ratio, True, LANES)
            if labels is not None:
                sweeps.write_label(job, slopes, factor, gradient, label, ratio)


@triton.jit
def _loss_and_slopes(
    job: Job,
    label: tl.tensor,
    top: tl.tensor,
    picked: tl.tensor,
    rest: tl.tensor,
    sums: Sums,
    z_loss: tl.tensor,
    REAL: tl.constexpr,
) -> tl.tensor:
    gap, top_mass, other_mass = sums.gap.to(REAL), sums.top_mass.to(REAL), sums.other_mass.to(REAL)
    weight, counts, is_class = job.zeros + 1, job.counts, (label >= 0) & (label < job.all_classes)
    if job.shares is None:
        if job.class_weight is not None:
            weight = tl.load(job.class_weight + label, counts & is_class, 1).to(REAL)
        label_mass, spread_mass = weight, job.zeros
        if job.smoothing is not None:
            label_mass = weight * (1 - job.smoothing)
            spread_mass = weight * (job.smoothing / job.all_classes)
        own = _masses_of(label_mass, sweeps.gap_of(job, picked, top), picked == top)
        gap, top_mass, other_mass = gap + own[0], top_mass + own[1], other_mass + own[2]
        counts &= (top_mass + other_mass != 0) | ~is_class
    elif job.class_weight is not None:
        weight = sums.weight.to(REAL)

    mass, z_weight = top_mass + other_mass, z_loss
    if z_loss is not None:
        z_weight = from_bits(z_loss, REAL) * weight
    loss, z_slope = _sample_loss(sweeps.capped(job, top), rest, gap, mass, z_weight)
    per_exponential, special_slope = _sample_slopes(rest, mass, top_mass, other_mass, z_slope)
    # A class that ties for the top adds 1 to `rest`.
    special = tl.where(rest < 1, top, float("nan"))
    if job.shares is None:
        slope = sweeps.exponential(job, picked, top) * per_exponential - (label_mass + spread_mass)
        special_slope = tl.where(picked == special, special_slope, slope)
        special = picked
    return loss, Slopes(top, per_exponential, special, special_slope, counts)


@triton.jit
def statistics(
    logits: tl.tensor,
    labels: tl.tensor,
    reports: tl.tensor,
    samples: tl.tensor,
    classes: tl.tensor,
    first_class: tl.tensor,
    all_classes: tl.tensor,
    cap: tl.tensor,
    PHASE: tl.constexpr,
    REAL: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Each sample's log-probability of its label, entropy and top class, in three rows."""
    if cap is not None:
        cap = from_bits(cap, REAL)
    tile, zeros = own_tile(samples, classes, 1, ROWS, False, False), tl.zeros((ROWS, 1), REAL)
    label = tl.load(labels + tile.numbers, tile.exists, 0).to(tl.int64)
    job = Job(
        tile, tile.exists, logits, None, None, reports, samples, None, cap, first_class,
        all_classes, zeros,
    )  # fmt: skip
    top, picked, _ = phases.extremes(job, label, PHASE, False, LANES)
    sums = phases.totals(job, top, True, PHASE, False, LANES)
    best = phases.top_class(job, top, PHASE, LANES)
    if PHASE is None or PHASE == _LAST_PHASE:
        rest = phases.checked_rest(job, label, top, sums.others + (sums.ties - 1))
        log_of_sum = log1p(rest)
        phases.put(job, 0, -sweeps.gap_of(job, picked, top) - log_of_sum)
        phases.put(job, 1, log_of_sum + sums.gaps / (1 + rest))
        phases.put(job, 2, best)
