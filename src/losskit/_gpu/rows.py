"""Write a row program as a Triton function, with a loop over the classes for each pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from losskit._expr.graph import Expr, Level, Operand, is_op, walk
from losskit._gpu.lowering import FACTOR, gradient_of, lowered_rows
from losskit._gpu.online import OLD_ORIGIN, OLD_TOP, OnlineSums, online_sums
from losskit._gpu.source import Source
from losskit._gpu.tiles import Extent
from losskit._rows.program import CLASS_WEIGHT, RowProgram, Sweep, is_lookup, stages_of, sweeps_of

_INPUTS = {
    "prediction": "samples.load(job, job.prediction, block, {eviction!r})",
    "target": "samples.load(job, job.target, block, {eviction!r})",
    "parameter": "samples.class_weights(job, block)",
    "class_index": "(block.columns + job.first_class).to(REAL)",
    "is_label": "block.columns == job.label - job.first_class",
}


@cache
def row_function(program: RowProgram, extent: Extent, is_quick: bool, phase: int | None) -> Any:
    """It returns the last report, weighted and scaled.

    Where other processes hold more classes, each of `program.sweeps` is a phase that leaves its
    results in the rows after the reports, for the caller to merge. One more phase delivers.
    """
    outputs, source = (
        lowered_rows(program, is_quick),
        _RowSource(extent, "output", "REVISED: tl.constexpr"),
    )
    flat = [*outputs.reports, *outputs[1:]]
    if phase is None:
        source.reduce_all(flat)
    else:
        sweeps = sweeps_of(flat)
        assert [len(s.reductions) for s in sweeps] == [len(s.reductions) for s in program.sweeps]
        source.run_phase(sweeps, phase, program.report_count)
        if phase < len(sweeps):
            source.line("return job.zeros")
            return source.compiled()

    refused, skipped = (source.value(flag) for flag in (outputs.refused, outputs.skipped))
    source.line(f"counts, mark = samples.screened(job, {refused}, {skipped})")
    source.line("part = job.zeros")
    for row, report in enumerate(outputs.reports):
        value = source.value(report)
        source.line(f"part = samples.report(job, output, {row}, {value} * mark, counts)")
    source.write(*gradient_of(outputs.per_class, is_quick))
    source.line("return part")
    return source.compiled()


@cache
def count_function(program: RowProgram, extent: Extent) -> Any:
    """Each sample's part in a mean's divisor. A refused sample must not spoil the others."""
    (count,), source = lowered_rows(program, False).reports, _RowSource(extent)
    source.reduce_all([count])
    is_weighed = any(node.name == CLASS_WEIGHT for node in walk([count]))
    source.line(f"return {source.value(count)}{' * job.class_unit' * is_weighed}")
    return source.compiled()


@cache
def counts_classes(program: RowProgram) -> bool:
    """Whether `count_function` reads a sample's classes."""
    return bool(stages_of(lowered_rows(program, False).reports))


@cache
def weighs_every_class(program: RowProgram) -> bool:
    """Whether it uses more class weights than the label's."""
    users = (node for node in walk(program.kernel_outputs) if not is_lookup(node))
    return any(getattr(a, "name", "") == CLASS_WEIGHT for node in users for a in node.args)


class _RowSource(Source):
    def __init__(self, extent: Extent, *parameters: str) -> None:
        super().__init__("job", *parameters)
        self._extent, self._eviction = extent, ""
        if extent == "short":
            self.line("block = tiles.block_of(job.tile, 0, False)")

    def reduce_all(self, outputs: Sequence[Operand]) -> None:
        stages = stages_of(outputs)
        if self._extent in ("medium", "ragged") and len(stages) > 1:  # noqa: SIM102
            if online := online_sums(*stages[:2]):
                self._reduce(stages[0], online)
                stages = stages[2:]
        for stage in stages:
            self._reduce(stage)

    def run_phase(self, sweeps: Sequence[Sweep], phase: int, row: int) -> None:
        for number, sweep in enumerate(sweeps[: phase + 1]):
            if number == phase:
                self._reduce(sweep.reductions)
            for node in sweep.reductions:
                if number < phase:
                    self.names[node] = self.variable(f"samples.get(job, output, {row})")
                    row += 1
                    continue
                own = self.value(node)
                if node.op == "at_label":
                    absent = self.value(float("-inf") if sweep.merge == "max" else 0.0)
                    own = f"tl.where(samples.has_label(job), {own}, {absent})"
                self.line(f"samples.put(job, output, {row}, {own})")
                row += 1

    def write(self, per_class: Operand, of_label: Operand | None = None) -> None:
        with self.scope("if output.gradient is not None", names={FACTOR: "factor"}):
            self.line("factor, counts = samples.gradient_factor(job, output, mark, counts)")
            self._prepare([per_class])
            if of_label is not None:
                value = self.value(of_label)
                self.line(f"of_label = samples.label_entry(job, output, {value}, counts, REVISED)")
            # No thread may overwrite a logit that another has yet to read.
            self.line("tl.debug_barrier()")
            self._eviction = "" if self._extent == "short" else "evict_first"
            # What was read last is likeliest to be cached still.
            with self._each_block("blocks - 1 - step"):
                self.line(f"samples.write(output, block, {self.value(per_class)}, counts, REVISED)")
            if of_label is not None:
                self.line("samples.write_label(job, output, of_label)")

    def _reduce(self, reductions: Sequence[Expr], online: OnlineSums | None = None) -> None:
        """Each group of lanes keeps its own results, so that no thread waits for another."""
        for node in reductions:
            if node.op == "at_label":
                self.value(node)
        nodes = [node for node in reductions if node.op != "at_label"]
        if not nodes:
            return
        self._prepare([node.args[0] for node in nodes])
        sums = [] if online is None else [*online.corrected]
        kept = {node: self.variable(f"tiles.no_{node.op}(job.tile)") for node in (*nodes, *sums)}
        if online is not None:
            kept[OLD_TOP], kept[OLD_ORIGIN] = (self.variable(kept[online.top]) for _ in range(2))

        def add(nodes: Sequence[Expr]) -> None:
            for node in nodes:
                terms = self.value(node.args[0])
                self.line(f"{kept[node]} = tiles.add_to_{node.op}({kept[node]}, {terms}, block)")

        with self._each_block():
            add(nodes)
            if online is not None:
                origin = self._correct(online, kept, kept[online.top])
                self.line(f"{kept[OLD_TOP]}, {kept[OLD_ORIGIN]} = {kept[online.top]}, {origin}")
                for node, name in ((online.top, kept[online.top]), (online.origin, origin)):
                    self.names[node] = self.variable(f"tiles.for_each_lane({name}, block)")
                add(sums)

        def finish(nodes: Sequence[Expr]) -> None:
            for node in nodes:
                self.names[node] = self.variable(
                    f"tl.{node.op}({kept[node]}, 1, keep_dims=True).to(REAL)"
                )

        finish(nodes)
        if online is not None:
            self._correct(online, kept, self.names[online.top])
            finish(sums)
            self.names |= {node: self.value(result) for node, result in online.results.items()}

    def _correct(self, online: OnlineSums, kept: dict[Expr, str], top: str) -> str:
        """Bring the groups' sums to a new maximum, and return that after any soft cap."""
        with self.scope(names=kept | {online.top: top}):
            values = ", ".join(map(self.value, online.corrected.values()))
            origin = self.value(online.origin)
            self.line(f"{', '.join(kept[node] for node in online.corrected)} = {values}")
        return origin

    def _prepare(self, terms: Sequence[Operand]) -> None:
        """Compute ahead of a loop what does not vary from class to class."""
        for node in walk(terms, self.names):
            if node.level < Level.CLASS:
                self.value(node)

    @contextmanager
    def _each_block(self, number: str = "step") -> Iterator[None]:
        if self._extent == "short":
            # The one block stays in registers, with all that was computed from it.
            yield
            return
        with self.scope(f"for EDGE in tl.static_range({1 + self._extent.endswith('ragged')})"):
            self.line("blocks = tiles.blocks_in(job.tile, EDGE)")
            with self.scope("for step in range(blocks)"):
                self.line(f"block = tiles.block_of(job.tile, {number}, EDGE)")
                yield

    def value(self, operand: Operand) -> str:
        # A label's entry is fetched, and takes no pass over the classes.
        for node in walk([operand], self.names):
            if is_op(node, "at_label"):
                name = "class_weight" if is_lookup(node) else node.args[0].name  # type: ignore[union-attr]
                self.names[node] = self.variable(f"samples.{name}_at_label(job)")
        return super().value(operand)

    def _expression(self, node: Expr) -> str:
        if node.level == Level.CLASS and not node.args:
            return _INPUTS[node.name].format(eviction=self._eviction)
        return super()._expression(node)
