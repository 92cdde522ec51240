"""Collect figures, and print them as the Markdown tables that the docs hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from statistics import geometric_mean

Cell = float | str


class Ratio(float):
    """A figure of which a row gets its geometric mean."""


class Tables:
    """Tables by title, which are filled a column at a time."""

    def __init__(self) -> None:
        self.columns: dict[str, dict[str, dict[str, Cell]]] = defaultdict(dict)

    def add(self, title: str, column: str, cells: Mapping[str, Cell]) -> None:
        self.columns[title].setdefault(column, {}).update(cells)

    def __str__(self) -> str:
        return "\n\n".join(_markdown(title, own) for title, own in self.columns.items())


def _markdown(title: str, columns: dict[str, dict[str, Cell]]) -> str:
    rows = list(dict.fromkeys(row for cells in columns.values() for row in cells))
    means: dict[str, Cell] = {}
    for row in rows if len(columns) > 1 else ():
        ratios = [cells.get(row) for cells in columns.values()]
        if all(isinstance(ratio, Ratio) for ratio in ratios):
            means[row] = Ratio(geometric_mean(ratios))
    if means:
        columns = columns | {"Geometric mean": means}
    lines = [[title, *columns]]
    lines += [[row, *(as_text(cells.get(row, "")) for cells in columns.values())] for row in rows]
    header, *body = ("| " + " | ".join(line) + " |" for line in lines)
    return "\n".join([header, "|---" * len(lines[0]) + "|", *body])


def as_text(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell:.2f}" if isinstance(cell, Ratio) else f"{cell:.3f}".removeprefix("0")
