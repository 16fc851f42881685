"""The kernels' side of threading: hand a serial task to a team."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD = ir.IntType(64)
# (job's address, start, stop, worker) -> total
_TASK = types.float64(*[types.int64] * 4)
# (team's address, threads, task's address, job's address, units, units in a share) -> total.
# The first word of a team's state is the address of such a C function.
RUN_TEAM = types.float64(*[types.int64] * 6)


@intrinsic
def run_task(_typing: Any, task: Any, job: Any, start: Any, stop: Any, worker: Any) -> Any:
    """Call a task, given its address and its job's."""

    def lower(context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> ir.Value:
        kind = context.call_conv.get_function_type(_TASK.return_type, _TASK.args)
        callee = builder.inttoptr(arguments[0], kind.as_pointer())
        return _call_task(context, builder, callee, arguments[1:])

    return _TASK.return_type(types.int64, *_TASK.args), lower


@intrinsic
def share_out(typing: Any, team: Any, task: Any, job: Any, units: Any, share: Any) -> Any:
    """The sum of `task(job, start, stop, worker)` over `range(units)`, cut at multiples of `share`.

    No two calls that run at the same time have the same `worker`, which is below the team's size.
    """
    task_signature = typing.resolve_function_type(task, (job, *_TASK.args[1:]), {})

    def lower(context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> ir.Value:
        members, _, job_value, unit_count, share_size = arguments
        callback = _callback(context, builder.module, task, task_signature)
        job_address = builder.ptrtoint(cgutils.alloca_once_value(builder, job_value), _WORD)
        total = cgutils.alloca_once(builder, ir.DoubleType())
        with builder.if_else(builder.icmp_signed("<=", unit_count, share_size)) as (alone, shared):
            with alone:
                whole = (job_address, _WORD(0), unit_count, _WORD(0))
                builder.store(_call_task(context, builder, callback, whole), total)
            with shared:
                state, threads = cgutils.unpack_tuple(builder, members)
                kind = ir.FunctionType(ir.DoubleType(), [_WORD] * 6).as_pointer()
                run_team = builder.load(builder.inttoptr(state, kind.as_pointer()))
                work = (builder.ptrtoint(callback, _WORD), job_address, unit_count, share_size)
                builder.store(builder.call(run_team, (state, threads, *work)), total)
        return builder.load(total)

    return types.float64(team, task, job, types.int64, types.int64), lower


def _callback(context: Any, module: ir.Module, task: Any, signature: Any) -> ir.Function:
    """A function that calls `task` and takes the job by address, whatever the job's type."""
    kind = context.call_conv.get_function_type(_TASK.return_type, _TASK.args)
    function = ir.Function(module, kind, module.get_unique_name("losskit.task"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    address, *bounds = context.call_conv.get_arguments(function)
    job_pointer = builder.inttoptr(address, context.get_value_type(signature.args[0]).as_pointer())
    total = context.get_function(task, signature)(builder, (builder.load(job_pointer), *bounds))
    context.call_conv.return_value(builder, total)
    return function


def _call_task(context: Any, builder: ir.IRBuilder, callee: ir.Value, arguments: Any) -> ir.Value:
    total = cgutils.alloca_once(builder, ir.DoubleType())
    exception = cgutils.alloca_once(builder, callee.function_type.args[1].pointee)
    builder.call(callee, (total, exception, *arguments))
    return builder.load(total)
