"""Run the row kernel of a chunk's device, or else PyTorch's operators on a few rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed

from losskit._cpu.classwise.plan import MOST_REPORTS, MOST_SWEEPS, Program
from losskit.torch import _context, _rules, _stock
from losskit.torch._cpu import rows as cpu_rows
from losskit.torch._gpu.verification import Variant, guarded
from losskit.torch._head.call import Call, Shard
from losskit.torch._head.chunks import fallback_rows
from losskit.torch._kernels import fallback_with_gradient
from losskit.torch._loss import HALF_TYPES, Loss, Tensors, wide_dtype


class RowKernel(NamedTuple):
    run: Callable[..., None]
    # What a failure of a GPU kernel is recorded under.
    variant: Variant | None = None


def kernel_for(program: Program, call: Call, weight: Tensor, class_weight: Any) -> RowKernel | None:
    """The kernel for logits with a class for each row of `weight`, if there is a sound one."""
    backend = _context.backend_of(weight)
    if backend == "numba":
        return RowKernel(cpu_rows.run)
    kernel = None if backend is None else _checked_gpu_kernel(program, call, weight, class_weight)
    if call.shard is None:
        return kernel
    # The two routes exchange different numbers, so all ranks have to take the same.
    has_kernel = torch.full((), kernel is not None, dtype=torch.int32, device=weight.device)
    distributed.all_reduce(has_kernel, distributed.ReduceOp.MIN, call.shard.group)
    # One rank cannot change routes midway, so a later failure has to raise.
    return kernel._replace(variant=None) if kernel is not None and has_kernel.item() else None


def cross_entropy(
    kernel: RowKernel | None,
    call: Call,
    logits: Tensor,
    targets: tuple[Tensor, Tensor, Any],
    with_gradient: bool,
) -> tuple[Tensor, Tensor | None]:
    """The weighted losses, for labels, token weights and class weights.

    The gradient replaces the logits. Its unrounded entry at each label comes second, if known.
    """
    if kernel is not None:
        with suppress(_rules.NeedsStock):
            reports = _reports(
                kernel, "head", call.loss, call.shard, logits, targets, with_gradient
            )
            return reports[0], reports[1] if kernel.run is cpu_rows.run else None
    labels, weights, class_weight = targets
    loss, losses = call.loss._replace(reduction="none"), torch.empty_like(weights)
    first = 0 if call.shard is None else call.shard.first_class
    for rows, whole in _few_whole_rows(call, logits):
        tensors = whole, labels[rows], weights[rows], class_weight, None
        if with_gradient:
            losses[rows], gradient = fallback_with_gradient(loss, tensors)
            logits[rows] = gradient[:, first : first + logits.shape[1]]
            del gradient
        else:
            losses[rows] = _stock.evaluate(loss, tensors)
    return losses, None


def statistics(
    kernel: RowKernel | None, call: Call, logits: Tensor, labels: Tensor
) -> list[Tensor]:
    """Each label's log-probability, and each token's entropy and top class."""
    if kernel is not None:
        with suppress(_rules.NeedsStock):
            targets = labels, None, None
            return [
                *_reports(kernel, "statistics", call.loss, call.shard, logits, targets, False)[:3]
            ]
    parts = [
        stock_statistics(call.loss, whole, labels[rows])
        for rows, whole in _few_whole_rows(call, logits)
    ]
    return [torch.cat(column) for column in zip(*parts, strict=True)]


def stock_statistics(loss: Loss, logits: Tensor, labels: Tensor) -> list[Tensor]:
    logits = logits.float() if logits.dtype in HALF_TYPES else logits
    logarithms = _stock.capped(logits, loss.softcap).log_softmax(1)
    picked = logarithms.gather(1, labels.clamp(0)[:, None])[:, 0]
    return [picked, torch.special.entr(logarithms.exp()).sum(1), logits.argmax(1)]


def _few_whole_rows(call: Call, logits: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Slices that fit the fallback's part of the working memory, with all ranks' classes."""
    shard = call.shard
    classes = logits.shape[1] if shard is None else shard.all_classes
    size = fallback_rows(call, logits.device, classes)
    for start in range(0, len(logits), size):
        rows = slice(start, start + size)
        whole = logits[rows]
        if shard is not None:
            after = classes - shard.first_class - logits.shape[1]
            whole = torch.nn.functional.pad(whole, (shard.first_class, after))
            distributed.all_reduce(whole, group=shard.group)
        yield rows, whole


def _checked_gpu_kernel(
    program: Program, call: Call, weight: Tensor, class_weight: Any
) -> RowKernel | None:
    from losskit.torch._gpu.classwise import run_rows
    from losskit.torch._gpu.samples import checked_rows

    loss, is_head = call.loss._replace(reduction="none"), program == "head"

    def by_kernel(sample: Tensors) -> Sequence[Tensor]:
        logits, targets = sample[0], sample[1:4]
        # The sample is a shard that has all the classes.
        shard = call.shard and Shard(None, 0, logits.shape[1], logits.shape[1])
        job = RowKernel(run_rows), program, loss, shard, logits, targets
        reports = _reports(*job, False)
        if is_head:
            return reports[0], _reports(*job, True)[0], logits
        return of_kept_tokens(sample, reports[:3])

    def by_fallback(sample: Tensors) -> Sequence[Tensor]:
        if is_head:
            losses, gradient = fallback_with_gradient(loss, sample)
            return losses, losses, gradient
        logits, labels = sample[:2]
        return of_kept_tokens(sample, stock_statistics(loss, logits, labels * is_kept(sample)))

    def is_kept(sample: Tensors) -> Tensor:
        return sample[1] != loss.ignore_index

    def of_kept_tokens(sample: Tensors, results: Any) -> list[Tensor]:
        return [result[is_kept(sample)].double() for result in results]

    like = (
        weight.new_empty(0, max(len(weight), 1), dtype=call.head.dtype),
        weight.new_empty(0, dtype=torch.int64),
        weight.new_empty(0, dtype=wide_dtype(weight.device)) if is_head else None,
        class_weight,
        None,
    )
    name = "linear_cross_entropy" if is_head else "linear_token_stats"
    name = name if call.shard is None else f"sharded {name}"
    variant = checked_rows(name, loss, like, by_kernel, by_fallback)
    return None if variant is None else RowKernel(run_rows, variant)


def _reports(
    kernel: RowKernel,
    program: Program,
    loss: Loss,
    shard: Shard | None,
    logits: Tensor,
    targets: tuple[Tensor, Any, Any],
    with_gradient: bool,
) -> Tensor:
    """In float64. Sharded classes take a run for each sweep, with its results merged in between."""
    sweeps = [] if shard is None else _sweeps(program, loss)
    row, rows = MOST_REPORTS, MOST_REPORTS + sum(terms for _, terms in sweeps)
    reports = logits.new_zeros(rows, len(logits), dtype=torch.float64)
    outputs = reports, logits if with_gradient else None

    def run_phase(phase: int) -> None:
        place = None if shard is None else (shard.first_class, shard.all_classes, phase)
        with guarded(kernel.variant):
            kernel.run(program, loss, logits, targets, outputs, place)

    for phase, (merge, terms) in enumerate(sweeps):
        assert shard is not None
        run_phase(phase)
        if shard.group is not None:
            distributed.all_reduce(reports[row : row + terms], merge, shard.group)
        row += terms
    run_phase(MOST_SWEEPS)
    return reports


def _sweeps(program: Program, loss: Loss) -> list[tuple[Any, int]]:
    """How each of the program's sweeps is merged, and how many terms it has."""
    maximum, total = distributed.ReduceOp.MAX, distributed.ReduceOp.SUM
    if program == "statistics":
        return [(maximum, 2), (total, 3), (maximum, 1)]
    return [(maximum, 2), (total, 5 if loss.label_smoothing else 2)]
