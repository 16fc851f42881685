"""The kernels' side of threading: hand a serial task to a team."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from losskit._cpu.internals import probed, target_context

_WORD = ir.IntType(64)
# (job's address, start, stop, worker) -> total
_TASK = types.float64(*[types.int64] * 4)
# (team's address, threads, task's address, job's address, units, units in a share) -> total.
# The first word of a team's state is the address of such a C function.
RUN_TEAM = types.float64(*[types.int64] * 6)


@intrinsic
def run_task(_typing: Any, task: Any, job: Any, start: Any, stop: Any, worker: Any) -> Any:
    """Call a task, given its address and its job's."""

    def lower(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> ir.Value:
        if (kind := _task_type()) is None:
            # No task has an address then, and `share_out` never calls on a team.
            return ir.DoubleType()(0)
        return _call_task(builder, builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return _TASK.return_type(types.int64, *_TASK.args), lower


@intrinsic
def share_out(typing: Any, team: Any, task: Any, job: Any, units: Any, share: Any) -> Any:
    """The sum of `task(job, start, stop, worker)` over `range(units)`, cut at multiples of `share`.

    No two calls that run at the same time have the same `worker`, which is below the team's size.
    """
    task_signature = typing.resolve_function_type(task, (job, *_TASK.args[1:]), {})

    def lower(context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> ir.Value:
        members, _, job_value, unit_count, share_size = arguments
        if _task_type() is None:
            call = context.get_function(task, task_signature)
            return _one_by_one(builder, call, job_value, unit_count, share_size)
        callback = _callback(context, builder.module, task, task_signature)
        job_address = builder.ptrtoint(cgutils.alloca_once_value(builder, job_value), _WORD)
        total = cgutils.alloca_once(builder, ir.DoubleType())
        with builder.if_else(builder.icmp_signed("<=", unit_count, share_size)) as (alone, shared):
            with alone:
                whole = (job_address, _WORD(0), unit_count, _WORD(0))
                builder.store(_call_task(builder, callback, whole), total)
            with shared:
                state, threads = cgutils.unpack_tuple(builder, members)
                kind = ir.FunctionType(ir.DoubleType(), [_WORD] * 6).as_pointer()
                run_team = builder.load(builder.inttoptr(state, kind.as_pointer()))
                work = (builder.ptrtoint(callback, _WORD), job_address, unit_count, share_size)
                builder.store(builder.call(run_team, (state, threads, *work)), total)
        return builder.load(total)

    return types.float64(team, task, job, types.int64, types.int64), lower


def _task_type() -> ir.FunctionType | None:
    """A task's type in Numba's calling convention, or None if that is no longer as we know it."""

    def checked_type() -> ir.FunctionType:
        convention = target_context().call_conv
        kind = convention.get_function_type(_TASK.return_type, _TASK.args)
        function = ir.Function(ir.Module(), kind, "probe")
        convention.return_value(ir.IRBuilder(function.append_basic_block()), ir.DoubleType()(0))
        if convention.get_arguments(function) != function.args[2:]:
            raise TypeError("the arguments no longer follow the result and the exception")
        return kind

    return probed("calling convention", checked_type)


def _one_by_one(
    builder: ir.IRBuilder, call: Any, job: ir.Value, units: ir.Value, share: ir.Value
) -> ir.Value:
    """The fallback: every share on the calling thread."""
    total = cgutils.alloca_once_value(builder, ir.DoubleType()(0))
    share = builder.select(builder.icmp_signed(">", share, _WORD(0)), share, units)
    with cgutils.for_range_slice(builder, _WORD(0), units, share) as (start, _):
        end = builder.add(start, share)
        stop = builder.select(builder.icmp_signed("<", end, units), end, units)
        part = call(builder, (job, start, stop, _WORD(0)))
        builder.store(builder.fadd(builder.load(total), part), total)
    return builder.load(total)


def _callback(context: Any, module: ir.Module, task: Any, signature: Any) -> ir.Function:
    """A function that calls `task` and takes the job by address, whatever the job's type."""
    function = ir.Function(module, _task_type(), module.get_unique_name("losskit.task"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    address, *bounds = context.call_conv.get_arguments(function)
    job_pointer = builder.inttoptr(address, context.get_value_type(signature.args[0]).as_pointer())
    total = context.get_function(task, signature)(builder, (builder.load(job_pointer), *bounds))
    context.call_conv.return_value(builder, total)
    return function


def _call_task(builder: ir.IRBuilder, callee: ir.Value, arguments: Any) -> ir.Value:
    total = cgutils.alloca_once(builder, ir.DoubleType())
    exception = cgutils.alloca_once(builder, callee.function_type.args[1].pointee)
    builder.call(callee, (total, exception, *arguments))
    return builder.load(total)
