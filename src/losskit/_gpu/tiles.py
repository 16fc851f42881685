"""A program's samples, and the blocks in which it reads their classes.

An array is (outer, classes, inner). A block has the shape (ROWS, LANES), and a value for each
sample (ROWS, 1). A group is the neighbouring lanes that one thread loads at once.
"""

import math
from typing import Literal, NamedTuple, TypeAlias

import triton
import triton.language as tl

# A short row is one block. A ragged one has unaligned ends, which are read apart as its edge. A
# long one is summed in float64, and in a pass of its own.
Extent: TypeAlias = Literal["short", "medium", "ragged", "long", "long and ragged"]

_WIDEST_LOAD = 16
# Each step may add a rounding error to a group's sum.
_MOST_FLOAT32_STEPS = 32


class Shape(NamedTuple):
    """How a kernel is cut for an array. It does not depend on the number of rows."""

    rows: int
    lanes: int
    # The numbers in one load.
    width: int
    # Whether loads run across samples, since the class axis is not last.
    is_across: bool
    extent: Extent
    warps: int

    def programs(self, samples: int, inner: int) -> int:
        if self.is_across:
            return samples // inner * -(-inner // self.rows)
        return -(-samples // self.rows)


def shape_for(classes: int, inner: int, itemsize: int, is_labelled: bool = True) -> Shape:
    """Each thread gets 16 numbers of a block, or 8 if they are wider than half precision."""
    per_warp, lanes = 32 * (16 if itemsize == 2 else 8), 1 << max(classes - 1, 0).bit_length()
    widest, warps, is_ragged = _WIDEST_LOAD // itemsize, 4, False
    if inner > 1:
        rows, lanes, width = warps * per_warp // 8, min(lanes, 8), math.gcd(inner, widest)
    elif lanes < warps * per_warp:
        rows, width = min(warps * per_warp // lanes, 256), min(math.gcd(classes, widest), lanes)
    else:
        # Few long rows at a time are likelier to be in the cache still when they are read again.
        # But 16 warps leave a thread too few registers for a target's classes as well.
        warps = 4 if classes <= 8192 else 16 if classes > 65536 and is_labelled else 8
        rows, lanes, width, is_ragged = 1, warps * per_warp, widest, classes % widest > 0
    extent: Extent = "ragged" if is_ragged else "medium" if classes > lanes else "short"
    if classes > _MOST_FLOAT32_STEPS * lanes:
        extent = "long and ragged" if is_ragged else "long"
    return Shape(rows, lanes, width, inner > 1, extent, warps)


class Tile(NamedTuple):
    numbers: tl.tensor
    exists: tl.tensor
    # The offset of each sample's first class, and of the first that is aligned.
    starts: tl.tensor
    body_starts: tl.tensor
    # The classes before the aligned ones, the aligned ones, and all.
    lead: tl.tensor
    body: tl.tensor
    classes: tl.tensor
    stride: tl.tensor
    # The numbers of a block's lanes, and a zero for each group in the type of its sums.
    lanes: tl.tensor
    groups: tl.tensor


class Block(NamedTuple):
    columns: tl.tensor
    offsets: tl.tensor
    # Which numbers exist, which columns, and which groups.
    inside: tl.tensor
    columns_inside: tl.tensor
    groups_inside: tl.tensor


@triton.jit
def own_tile(
    samples: tl.tensor,
    classes: tl.tensor,
    inner: tl.tensor,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    WIDTH: tl.constexpr,
    ACROSS: tl.constexpr,
    RAGGED: tl.constexpr,
    SUMS: tl.constexpr,
) -> tl.tensor:
    """Loads are wide only from offsets that the compiler can see to be multiples of `WIDTH`."""
    program, rows = tl.program_id(0).to(tl.int64), tl.arange(0, ROWS)[:, None]
    lanes = tl.arange(0, LANES)[None, :]
    if ACROSS:
        inner = inner // WIDTH * WIDTH
        tiles = (inner + (ROWS - 1)) // ROWS
        plane, columns = program // tiles, program % tiles * ROWS + rows
        starts, groups = plane * classes * inner + columns, tl.zeros((ROWS, LANES), SUMS)
        numbers, exists = plane * inner + columns, columns < inner
        tile = Tile(numbers, exists, starts, starts, 0, classes, classes, inner, lanes, groups)
    else:
        numbers, groups = program * ROWS + rows, tl.zeros((ROWS, LANES // WIDTH), SUMS)
        if RAGGED:
            aligned = (program * classes + (WIDTH - 1)) // WIDTH * WIDTH
            lead = (aligned - program * classes).to(tl.int32)
            body = (classes - lead) // WIDTH * WIDTH
            starts, body_starts = numbers * classes, aligned + rows
        else:
            lead, body = 0, classes // WIDTH * WIDTH
            starts = numbers * body
            body_starts = starts
        tile = Tile(
            numbers, numbers < samples, starts, body_starts, lead, body, classes, 1, lanes, groups
        )
    return tile


@triton.jit
def blocks_in(tile: Tile, EDGE: tl.constexpr) -> tl.tensor:
    return 1 if EDGE else (tile.body - 1) // tile.lanes.shape[1] + 1


@triton.jit
def block_of(tile: Tile, number: tl.tensor, EDGE: tl.constexpr) -> tl.tensor:
    """The edge has one lane for each group."""
    lanes: tl.constexpr = tile.lanes.shape[1]
    groups = tl.arange(0, tile.groups.shape[1])[None, :]
    if EDGE:
        columns = tl.where(groups < tile.lead, groups, groups + tile.body)
        offsets, inside = tile.starts + columns, columns < tile.classes
        groups_inside = inside
    else:
        places = tile.lanes + number * lanes
        columns, inside = places + tile.lead, places < tile.body
        offsets = tile.body_starts + places.to(tl.int64) * tile.stride
        groups_inside = groups * (lanes // tile.groups.shape[1]) + number * lanes < tile.body
    return Block(columns, offsets, inside & tile.exists, inside, groups_inside)


@triton.jit
def no_sum(tile: Tile) -> tl.tensor:
    return tile.groups


@triton.jit
def no_max(tile: Tile) -> tl.tensor:
    return tl.full(tile.groups.shape, float("-inf"), tile.groups.dtype)


@triton.jit
def _in_groups(terms: tl.tensor, block: Block) -> tl.tensor:
    rows: tl.constexpr = block.inside.shape[0]
    lanes: tl.constexpr = block.inside.shape[1]
    groups: tl.constexpr = block.groups_inside.shape[1]
    return tl.reshape(tl.broadcast(terms, block.inside)[0], (rows, groups, lanes // groups))


@triton.jit
def add_to_sum(sums: tl.tensor, terms: tl.tensor, block: Block) -> tl.tensor:
    return tl.where(block.groups_inside, sums + tl.sum(_in_groups(terms, block), 2), sums)


@triton.jit
def add_to_max(maxima: tl.tensor, terms: tl.tensor, block: Block) -> tl.tensor:
    """It passes over NaN."""
    largest = tl.max(_in_groups(terms, block), 2)
    return tl.where(block.groups_inside & (largest > maxima), largest, maxima)


@triton.jit
def for_each_lane(of_groups: tl.tensor, block: Block) -> tl.tensor:
    spread = tl.broadcast(of_groups[:, :, None], _in_groups(block.inside, block))[0]
    return tl.reshape(spread, block.inside.shape)
