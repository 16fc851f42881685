"""Transpositions within registers."""

from losskit._cpu.simd.vector import Vector

# Processors shuffle fastest within groups of four floats.
QUAD = 4


def columns_of(quads: list[Vector]) -> list[Vector]:
    """From four numbers of each of many rows, four vectors with a lane for each row."""
    return transposed([joined(quads[n::QUAD]) for n in range(QUAD)])


def joined(vectors: list[Vector]) -> Vector:
    if len(vectors) == 1:
        return vectors[0]
    half = len(vectors) // 2
    low, high = joined(vectors[:half]), joined(vectors[half:])
    assert low.lanes is not None
    return low.shuffle(range(2 * low.lanes), high)


def transposed(vectors: list[Vector]) -> list[Vector]:
    """Transpose each 4 x 4 block of four vectors."""
    a, b, c, d = vectors
    lanes = a.lanes
    assert lanes is not None

    def mix(first: Vector, second: Vector, *picks: int) -> Vector:
        blocks = range(0, lanes, QUAD)
        return first.shuffle(
            [n + p % QUAD + p // QUAD * lanes for n in blocks for p in picks], second
        )

    low = mix(a, b, 0, 4, 1, 5), mix(c, d, 0, 4, 1, 5)
    high = mix(a, b, 2, 6, 3, 7), mix(c, d, 2, 6, 3, 7)
    return [mix(*pair, *picks) for pair in (low, high) for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]
