"""Prints rows in aligned columns, one line for each. Nothing is cut or wrapped, so a line can be searched and copied.

rich has tables too, but takes many seconds over 10,000 rows.
"""

import sys
from collections.abc import Collection, Sequence
from statistics import median

from rich.cells import cell_len
from rich.console import Console
from rich.style import Style

# A cell that is wider than both of these shifts the rest of its own row, and not all the rows.
ALIGNED_WIDTH, ALIGNED_RATIO = 40, 1.5  # characters; and times the column's median
GAP = "  "
PIPED_WIDTH = 120  # columns of a report when there is no terminal to measure
COLOURS = {"good": "green", "quiet": "", "info": "cyan", "warning": "yellow", "critical": "red"}

Cell = tuple[str, str]  # its text, which must be printable, and its style


def standard_console() -> Console:
    return Console(highlight=False, width=None if sys.stdout.isatty() else PIPED_WIDTH)


def print_table(rows: Sequence[Sequence[Cell]], console: Console, right_aligned: Collection[int] = ()) -> None:
    columns = [_aligned(cells, place in right_aligned, console) for place, cells in enumerate(zip(*rows, strict=True))]
    console.file.writelines(GAP.join(cells).rstrip() + "\n" for cells in zip(*columns, strict=True))


def _aligned(cells: Sequence[Cell], is_right: bool, console: Console) -> list[str]:
    lengths = [len(text) if text.isascii() else cell_len(text) for text, _ in cells]
    widest = max(ALIGNED_WIDTH, ALIGNED_RATIO * median(lengths))
    width = max(length for length in lengths if length <= widest)
    has_colour = console.color_system and not console.no_color
    texts = [Style.parse(style).render(text) if style and has_colour else text for text, style in cells]
    gaps = (" " * (width - length) for length in lengths)
    return [gap + text if is_right else text + gap for text, gap in zip(texts, gaps, strict=True)]
