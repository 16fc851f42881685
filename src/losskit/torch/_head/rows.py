"""Run the row kernel of a chunk's device, or else PyTorch's operators on a few rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeAlias

import torch
from torch import Tensor, distributed

from losskit._arrays.losses import outputs_of
from losskit._call import Call
from losskit._definition.classwise import RowSpec
from losskit._expr.program import Bound
from losskit._rows.program import RowProgram
from losskit._rows.programs import token_statistics
from losskit.torch import _context, _fallback, _rules
from losskit.torch._cpu import rows as cpu_rows
from losskit.torch._flat import flat, unflat
from losskit.torch._gpu.verification import Variant, guarded
from losskit.torch._head.call import HeadCall, Shard
from losskit.torch._head.chunks import fallback_rows
from losskit.torch._head.weights import weighing
from losskit.torch._kernels import fallback_with_gradient
from losskit.torch._namespace import TORCH
from losskit.torch._tensors import HALF_TYPES, Tensors, wide_dtype

Purpose: TypeAlias = Literal["loss", "statistics"]


class RowKernel(NamedTuple):
    run: Callable[..., None]
    # What a failure of a GPU kernel is recorded under.
    variant: Variant | None = None


def kernel_for(
    purpose: Purpose, call: HeadCall, weight: Tensor, class_weight: Any
) -> RowKernel | None:
    """The kernel for logits with a class for each row of `weight`, if there is a sound one."""
    backend = _context.backend_of(weight)
    if backend == "numba":
        return RowKernel(cpu_rows.run)
    kernel = None if backend is None else _checked_gpu_kernel(purpose, call, weight, class_weight)
    if call.shard is None:
        return kernel
    # The two routes exchange different numbers, so all ranks have to take the same.
    has_kernel = torch.full((), kernel is not None, dtype=torch.int32, device=weight.device)
    distributed.all_reduce(has_kernel, distributed.ReduceOp.MIN, call.shard.group)
    # One rank cannot change routes midway, so a later failure has to raise.
    return kernel._replace(variant=None) if kernel is not None and has_kernel.item() else None


def cross_entropy(
    kernel: RowKernel | None,
    call: HeadCall,
    logits: Tensor,
    targets: tuple[Tensor, Tensor, Any],
    with_gradient: bool,
) -> tuple[Tensor, Tensor | None]:
    """The weighted losses, for labels, token weights and class weights.

    The gradient replaces the logits. Its unrounded entry at each label comes second, if known.
    """
    if kernel is not None:
        with suppress(_rules.NeedsFallback):
            reports = _reports(
                kernel, "loss", call.loss, call.shard, logits, targets, with_gradient
            )
            return reports[0], reports[1] if kernel.run is cpu_rows.run else None
    labels, weights, class_weight = targets
    loss = weighing(call.loss, class_weight)._replace(reduction="none")
    losses = torch.empty_like(weights)
    first = 0 if call.shard is None else call.shard.first_class
    for rows, whole in _few_whole_rows(call, logits):
        tensors = whole, labels[rows], weights[rows], class_weight, None
        if with_gradient:
            losses[rows], gradient = fallback_with_gradient(loss, tensors)
            logits[rows] = gradient[:, first : first + logits.shape[1]]
            del gradient
        else:
            losses[rows] = _fallback.evaluate(loss, tensors)
    return losses, None


def statistics(
    kernel: RowKernel | None, call: HeadCall, logits: Tensor, labels: Tensor
) -> list[Tensor]:
    """Each label's log-probability, and each token's entropy and top class."""
    if kernel is not None:
        with suppress(_rules.NeedsFallback):
            targets = labels, None, None
            return [
                *_reports(kernel, "statistics", call.loss, call.shard, logits, targets, False)[:3]
            ]
    parts = [
        fallback_statistics(call.loss, whole, labels[rows])
        for rows, whole in _few_whole_rows(call, logits)
    ]
    return [torch.cat(column) for column in zip(*parts, strict=True)]


def fallback_statistics(loss: Call, logits: Tensor, labels: Tensor) -> list[Tensor]:
    return _fallback_statistics(logits, labels, *flat(loss))


@torch.compiler.allow_in_graph
def _fallback_statistics(logits: Tensor, labels: Tensor, *loss: Any) -> list[Tensor]:
    logits = logits.float() if logits.dtype in HALF_TYPES else logits
    program = _program("statistics", unflat(*loss), logits.shape[1])
    found = outputs_of(
        TORCH, program, range(3), 1, prediction=logits, labels=labels.clamp(0)[:, None]
    )
    return [found[0][:, 0], found[1][:, 0], found[2][:, 0].nan_to_num(-1, -1).long()]


def _program(purpose: Purpose, loss: Call, classes: int) -> Bound[RowProgram]:
    if purpose == "statistics":
        return token_statistics(loss.option("softcap"))  # type: ignore[arg-type]
    return loss.bind("loss", RowSpec(classes, reports_label_gradient=True))


def _few_whole_rows(call: HeadCall, logits: Tensor) -> Iterator[tuple[slice, Tensor]]:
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
    purpose: Purpose, call: HeadCall, weight: Tensor, class_weight: Any
) -> RowKernel | None:
    from losskit.torch._gpu.classwise import run_rows
    from losskit.torch._gpu.samples import checked_rows

    loss, is_head = weighing(call.loss, class_weight)._replace(reduction="none"), purpose == "loss"

    def by_kernel(sample: Tensors) -> Sequence[Tensor]:
        logits, targets = sample[0], sample[1:4]
        # The sample is a shard that has all the classes.
        shard = call.shard and Shard(None, 0, logits.shape[1], logits.shape[1])
        job = RowKernel(run_rows), purpose, loss, shard, logits, targets
        reports = _reports(*job, False)
        if is_head:
            return reports[0], _reports(*job, True)[0], logits
        return of_kept_tokens(sample, reports[:3])

    def by_fallback(sample: Tensors) -> Sequence[Tensor]:
        if is_head:
            losses, gradient = fallback_with_gradient(loss, sample)
            return losses, losses, gradient
        logits, labels = sample[:2]
        return of_kept_tokens(sample, fallback_statistics(loss, logits, labels * is_kept(sample)))

    def is_kept(sample: Tensors) -> Tensor:
        return sample[1] != loss.ignored_label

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
    purpose: Purpose,
    loss: Call,
    shard: Shard | None,
    logits: Tensor,
    targets: tuple[Tensor, Any, Any],
    with_gradient: bool,
) -> Tensor:
    """In float64. Sharded classes take a run for each sweep, with its results merged in between."""
    classes = logits.shape[1] if shard is None else shard.all_classes
    bound = _program(purpose, weighing(loss, targets[2]), classes)
    row, sweeps = bound.program.report_count, () if shard is None else bound.program.sweeps
    rows = row + sum(len(sweep.reductions) for sweep in sweeps)
    reports = logits.new_zeros(rows, len(logits), dtype=torch.float64)
    outputs = reports, logits if with_gradient else None

    def run_phase(phase: int) -> None:
        place = None if shard is None else (shard.first_class, shard.all_classes, phase)
        with guarded(kernel.variant):
            kernel.run(bound, loss, logits, targets, outputs, place)

    for phase, (merge, reductions) in enumerate(sweeps):
        assert shard is not None
        run_phase(phase)
        if shard.group is not None:
            operation = getattr(distributed.ReduceOp, merge.upper())
            distributed.all_reduce(reports[row : row + len(reductions)], operation, shard.group)
        row += len(reductions)
    run_phase(len(sweeps))
    return reports
