"""Choose a layout for a shape. Nothing else has a say, so results do not depend on threads."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

from losskit._cpu.classwise.memo import slot_count
from losskit._cpu.forking import compiling
from losskit._cpu.threads import SHARE_COST, SHARING_COST
from losskit._rows.program import RowProgram

TileLayout = Literal["rows", "transposed", "copied", "split_rows", "split_columns", "sharded"]

# Terms that one float32 lane adds up before its sum moves to float64.
SHORT_SUM = 32

_MOST_TRANSPOSED_CLASSES = 32
_MOST_COPIED_CLASSES = 8192
# Longer rows leave the cache between sweeps, and their scratch would be large.
_LONGEST_WHOLE_ROW = 1 << 20
_SMALLEST_PIECE, _MOST_PIECES = 1 << 14, 64
# Elements in a tile that stays in the first-level cache, and in one that stays in the second.
_SMALL_TILE, _LARGE_TILE = 2048, 1 << 16
# The least time for one element, and that for one sample's own arithmetic, in squared errors.
_ELEMENT_COST, _SAMPLE_COST = 3, 8


@dataclass(frozen=True, eq=False)
class Recipe:
    """What a kernel is compiled for."""

    program: RowProgram
    layout: TileLayout
    long_sums: bool
    # Two or three classes are transposed by code made for that number. Otherwise 0.
    classes: int


class Sizes(NamedTuple):
    """An array is (outer, classes, inner), and holds outer * inner samples.

    These are integers in a plan, and `Vector`s inside a kernel.
    """

    classes: Any
    inner: Any
    # Samples in a tile, or classes in one piece of a split tile.
    span: Any
    scratch_per_worker: Any


class Plan(NamedTuple):
    recipe: Recipe
    sizes: tuple[int, ...]
    # Samples, or pieces of split tiles.
    units: int
    share: int
    cost: int
    # Bytes of scratch for the job as a whole, and for each thread.
    shared_scratch: int
    own_scratch: int


_recipe = cache(Recipe)


@cache
def _vector_bytes() -> int:
    with compiling:
        from losskit._cpu.simd.processor import VECTOR_BYTES

    return VECTOR_BYTES


@lru_cache(maxsize=256)
def plan_for(
    program: RowProgram, counts: tuple[int, int, int], itemsize: int, sharded: bool = False
) -> Plan:
    samples, classes, inner = counts
    lanes, kept = _vector_bytes() // itemsize, slot_count(program)
    sample_cost = (classes * max(program.cost, _ELEMENT_COST) + _SAMPLE_COST) * itemsize // 4
    cost = samples * sample_cost
    too_few_to_share = samples < 4 and classes >= 8 * _SMALLEST_PIECE
    too_long = classes > (_LONGEST_WHOLE_ROW if inner == 1 else _MOST_COPIED_CLASSES)
    if (too_long or too_few_to_share) and not sharded:
        return _split(program, samples, classes, inner, lanes, cost)

    if sharded:
        recipe, span, scratch = _recipe(program, "sharded", True, 0), 1, 0
    elif inner == 1 and classes > _MOST_TRANSPOSED_CLASSES:
        recipe = _recipe(program, "rows", classes > SHORT_SUM * lanes, 0)
        span = max(1, min(lanes, _SMALL_TILE // classes))
        scratch = kept * span * (classes + lanes)
    else:
        transposed = inner == 1 and classes > 1
        layout: TileLayout = "transposed" if transposed else "copied"
        exact_classes = classes if transposed and classes < 4 else 0
        recipe = _recipe(program, layout, classes > SHORT_SUM, exact_classes)
        group = 2 * lanes
        elements = _SMALL_TILE if transposed else _LARGE_TILE
        span = group * max(1, min(elements // classes, samples + group - 1, 512) // group)
        # Predictions and soft targets, padded against cache conflicts, then the memo.
        scratch = classes * (2 * (span + lanes) + kept * group)
    share = samples if cost < SHARING_COST else span * max(1, SHARE_COST // (span * sample_cost))
    sizes = Sizes(classes, inner, span, scratch)
    return Plan(recipe, tuple(sizes), samples, share, cost, 0, scratch * itemsize)


def _split(
    program: RowProgram, samples: int, classes: int, inner: int, lanes: int, cost: int
) -> Plan:
    layout: TileLayout = "split_rows" if inner == 1 else "split_columns"
    tile_lanes = lanes if inner == 1 else 2 * lanes
    tiles = samples // inner * -(-inner // tile_lanes)
    span = max(_SMALLEST_PIECE // min(inner, tile_lanes), -(-classes // _MOST_PIECES))
    span += -span % lanes
    units = tiles * -(-classes // span)
    table = units * program.reduction_count * tile_lanes * 8
    sizes = Sizes(classes, inner, span, 0)
    return Plan(_recipe(program, layout, True, 0), tuple(sizes), units, 1, cost, table, 0)
