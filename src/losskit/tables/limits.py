"""The sizes past which a file is refused."""

MOST_COLUMNS, MOST_CELLS, MOST_BYTES = 5_000, 500_000_000, 4 * 10**9
# DuckDB takes lines of up to 2 MB.
LONGEST_LINE = 1_000_000
# A workbook's sheet is held in memory whole, with its empty cells.
MOST_SHEET_CELLS, MOST_WORKBOOK_BYTES = 30_000_000, 10**9


def check_cells(rows: float, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(f"it has {columns:,} columns, and the limit is {MOST_COLUMNS:,}")
    if (cells := int(rows * columns)) > MOST_CELLS:
        raise ValueError(
            f"it has about {cells:,} cells, and the limit is {MOST_CELLS:,}: use a sample"
        )


def check_bytes(size: float, most: int) -> None:
    if size > most:
        raise ValueError(f"it holds more than the limit of {most / 1e9:g} GB: use a sample")
