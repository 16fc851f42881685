"""Heads and logits given as DTensors that are sharded by class."""

import math
import sys
from typing import Any

import torch
from torch import Tensor, distributed
from torch.autograd.function import once_differentiable

from losskit._call import Call
from losskit.torch import _context, _rules
from losskit.torch._head import rows
from losskit.torch._head.call import Head, HeadCall, Operands, Shard
from losskit.torch._head.passes import value_dtype
from losskit.torch._head.weights import balanced, token_weights
from losskit.torch._tensors import Tensors


def is_distributed(tensor: Any) -> bool:
    if type(tensor) in (Tensor, torch.nn.Parameter) or tensor is None:
        return False
    # Slow to import, and there can be no DTensor until it is.
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def is_sharded_on(tensor: Any, axis: int) -> bool:
    return is_distributed(tensor) and any(p.is_shard(axis) for p in tensor.placements)


def localized(call: HeadCall, operands: Operands) -> tuple[HeadCall, Operands]:
    """Plain tensors in the place of DTensors, with a sharded head left in its shards."""
    if any(is_distributed(tensor) for tensor in operands):
        return _localized(call, operands)
    return call, operands


@torch.compiler.disable
def _localized(call: HeadCall, operands: Operands) -> tuple[HeadCall, Operands]:
    input, weight, bias, *rest = operands
    # Chunks serve neither a transform nor learned class weights, and whole logits need all classes.
    is_learned = operands.class_weight is not None and operands.class_weight.requires_grad
    if not is_sharded_on(weight, 0) or is_learned or _context.is_transformed():
        return call, Operands(*map(_whole, operands))
    input, rest = _whole(input), [*map(_whole, rest)]
    local, group, placements = _local_classes(weight, 0)
    if bias is not None:
        bias = _spread(bias, weight).redistribute(placements=placements).to_local()
    shard = _shard(group, len(local), rest[0])
    return call._replace(shard=shard), Operands(input, local, bias, *rest)


@torch.compiler.disable
def cross_entropy(loss: Call, tensors: Tensors) -> Tensor:
    """For logits sharded by class, and class indices."""
    logits, (target, weight, class_weight, normalizer) = tensors[0], map(_whole, tensors[1:])
    _rules.check(loss, (logits, target, weight, class_weight, normalizer))
    if any(t is not None and t.requires_grad for t in (weight, class_weight, normalizer)):
        raise NotImplementedError("logits sharded by class give their weights no gradient")
    shape, axis = loss.sample_shape(logits.shape), loss.axis
    local, group, _ = _local_classes(logits, axis)
    local = local.movedim(axis, -1).reshape(math.prod(shape), local.shape[axis])
    labels = target.long().flatten().contiguous()
    shard = _shard(group, local.shape[1], labels)

    weight = None if weight is None else weight.expand(shape).flatten()
    weights, is_empty = token_weights(
        loss, shard.all_classes, labels, weight, class_weight, normalizer
    )
    weights, class_weight = balanced(loss, labels, weights, class_weight)
    call = HeadCall(loss, Head(local.dtype, 1.0, None, None), shard)
    kernel = rows.kernel_for("loss", call, local.T, class_weight)
    losses = _ShardedLogits.apply(kernel, call, local, labels, weights, class_weight)
    value = losses.reshape(shape) if loss.reduction == "none" else losses.sum()
    if is_empty is not None:
        value = torch.where(is_empty, math.nan, value)
    return value.to(value_dtype(local.dtype))


class _ShardedLogits(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: Any, call: HeadCall, logits: Tensor, *targets: Any) -> Tensor:
        ctx.job = kernel, call
        ctx.save_for_backward(logits, *targets)
        return rows.cross_entropy(kernel, call, logits.contiguous(), targets, False)[0].clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        logits, labels, weights, class_weight = ctx.saved_tensors
        gradient = logits.clone(memory_format=torch.contiguous_format)
        weights = torch.where(weights == 0, 0, weights * upstream)
        rows.cross_entropy(*ctx.job, gradient, (labels, weights, class_weight), True)  # type: ignore[call-arg]
        return None, None, gradient, None, None, None


def _whole(tensor: Any) -> Any:
    return tensor.full_tensor() if is_distributed(tensor) else tensor


def _spread(tensor: Any, like: Any) -> Any:
    """`tensor` as a DTensor, taking a plain one to be the same on every rank."""
    return tensor if is_distributed(tensor) else type(like).from_local(tensor, like.device_mesh)


def _local_classes(tensor: Any, axis: int) -> tuple[Tensor, Any, list[Any]]:
    """This rank's classes, whole in every other way, with the group that shares them and how."""
    from torch.distributed.tensor import Replicate

    along = max(n for n, placement in enumerate(tensor.placements) if placement.is_shard(axis))
    placements = [p if n == along else Replicate() for n, p in enumerate(tensor.placements)]
    local = tensor.redistribute(placements=placements).to_local()
    return local, tensor.device_mesh.get_group(along), placements


def _shard(group: Any, classes: int, labels: Tensor) -> Shard:
    """Learn every rank's number of classes, and that they all hold the same tokens."""
    positions = torch.arange(1, len(labels) + 1, device=labels.device)
    own = torch.cat([labels.new_tensor([classes, len(labels)]), (labels * positions).sum()[None]])
    everyone = [torch.empty_like(own) for _ in range(distributed.get_world_size(group))]
    distributed.all_gather(everyone, own, group)
    sizes, *tokens = torch.stack(everyone).T.tolist()
    if any(len(set(marks)) > 1 for marks in tokens):
        raise _rules.InputError(
            "ranks that share a vocabulary must hold the same tokens, but their targets differ: "
            "under FSDP, call the loss inside the forward pass of the module that owns the head"
        )
    return Shard(group, sum(sizes[: distributed.get_rank(group)]), sum(sizes), max(sizes))
