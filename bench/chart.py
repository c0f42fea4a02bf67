"""A chart of ratios, as SVG: a line for each row, with a mark for each entrant."""

import math
from html import escape
from pathlib import Path

LEFT, TOP, WIDTH, ROW_HEIGHT = 240, 64, 560, 18
LEAST, MOST = 0.5, 4  # A ratio beyond these is drawn at the edge.
# Told apart by shape as well as by colour. The last ones are wsd's.
MARKS = (("#e69f00", "M-4-4h8v8h-8z"), ("#009e73", "M0-5l5 9h-10z"), ("#cc79a7", "M0 5l5-9h-10z"),
         ("#999999", "M0-5l5 5-5 5-5-5z"), ("#0050b0", "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z"),
         ("#d02000", "M-1-6h2v12h-2z"))


def place(ratio: float) -> float:
    return LEFT + WIDTH * math.log(min(max(ratio, LEAST), MOST) / LEAST) / math.log(MOST / LEAST)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def mark(x: float, y: float, index: int) -> str:
    colour, path = MARKS[index]
    return f'<path transform="translate({x:.0f} {y:.0f})" fill="{colour}" d="{path}"/>'


def save(path: Path, table: dict[str, dict[str, float]], title: str) -> None:
    """`table` has each row's ratios, by entrant."""
    bottom = TOP + ROW_HEIGHT * len(table)
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 40}" '
             f'height="{bottom + 20}" font-family="sans-serif" font-size="12">',
             '<rect width="100%" height="100%" fill="white"/>', text(10, 18, title)]
    for index, name in enumerate(next(iter(table.values()))):
        parts += [mark(20 + 125 * index, 38, index), text(30 + 125 * index, 42, name)]
    for ratio in (LEAST, 0.75, 1, 1.25, 1.5, 2, 3, MOST):
        parts += [f'<path d="M{place(ratio):.0f} {TOP - 10}V{bottom - 6}" '
                  f'stroke="{"#333" if ratio == 1 else "#ccc"}"/>',
                  text(place(ratio), bottom + 10,
                       f"{ratio}×{' or more' if ratio == MOST else ''}", "middle")]
    for number, (row, ratios) in enumerate(table.items()):
        y = TOP + ROW_HEIGHT * number
        parts += [f'<path d="M{LEFT} {y}h{WIDTH}" stroke="#eee"/>', text(10, y + 4, row),
                  *(mark(place(ratio), y, index) for index, ratio in enumerate(ratios.values()))]
    path.write_text("\n".join([*parts, "</svg>\n"]))
    print(f"\nThe chart is in {path}.")
