"""What `where` asks of one column, checked against the type of what the column holds."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from indirect_rec.arrays import Floats, Mask
from indirect_rec.caching import lazy
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.data.labels import spelled
from indirect_rec.data.spelling import Spelling
from indirect_rec.data.times import EARLIEST_REAL_SECONDS, TIME_COLUMNS, is_date_text
from indirect_rec.errors import OptionError, examples, quoted
from indirect_rec.lists.fields import Cells, Field, as_label

Test: TypeAlias = Callable[[Cells], Mask]  # for each of the distinct values

RANGES = {"lt": np.less, "lte": np.less_equal, "gt": np.greater, "gte": np.greater_equal}
_FLAGS = {True: ("true", "1", "yes", "y", "t"), False: ("false", "0", "no", "n", "f")}


@dataclass(eq=False, repr=False)
class Conditions:
    """Reads the conditions on one field. The tests that it makes don't hold the catalogue."""

    field: Field
    catalogue: Catalogue
    option: str

    def test(self, condition: Any) -> Test:
        if isinstance(condition, dict):
            tests = [self._operator(name, operand) for name, operand in condition.items()]
            return partial(_joined, np.logical_and, tests)
        return self._any_of(condition if isinstance(condition, list) else [condition])

    def _operator(self, name: Any, operand: Any) -> Test:
        if name == "not":
            inner = self.test(operand)
            return lambda cells: ~inner(cells)
        if name not in RANGES:
            raise OptionError(
                f"{self.option} has the operator {quoted(name)} for {self.field.name!r}. Use "
                f'{examples([*RANGES, "not"], 5)}. A plain value means "equals", and a '
                'list "any of".'
            )
        if (measure := self._measure(operand)) is None:
            raise self._mistyped(
                operand, f"{name!r} compares numbers with a number, or dates with a date"
            )
        spelling, bound = measure
        return lambda cells: RANGES[name](_snapped(cells.measures(spelling), bound), bound)

    def _any_of(self, values: list[Any]) -> Test:
        tests: list[Test] = []
        labels: list[str] = []
        measures: dict[Spelling, list[float]] = {}
        checked: set[type] = set()
        for value in values:
            if isinstance(value, dict | list):
                tests.append(self.test(value))
            elif value is None:
                tests.append(partial(_is_missing, self.field.spelling))
            elif (measure := self._equal_measure(value)) is not None:
                measures.setdefault(measure[0], []).append(measure[1])
            else:
                if type(value) not in checked:
                    self._check_label(value)
                    checked.add(type(value))
                labels += _FLAGS[value] if type(value) is bool else [as_label(spelled(value))]
        tests += [partial(_equals, *each) for each in measures.items()]
        if labels:
            tests.append(lambda cells: cells.having(labels))
        return partial(_joined, np.logical_or, tests)

    def _equal_measure(self, value: Any) -> tuple[Spelling, float] | None:
        """Labels that look like numbers, such as sizes and codes, are compared as labels."""
        if type(value) is str:
            return self._measure(value) if self.field.spelling or is_date_text(value) else None
        if type(value) is int and self.field.kind in ("tags", "category"):
            return None
        return self._measure(value)

    def _measure(self, value: Any) -> tuple[Spelling, float] | None:
        """The value as a number or a time, and how to read the column as the same."""
        is_number, is_text = type(value) in (int, float), type(value) is str
        if (is_number or (is_text and self._has_text)) and (spelling := self._as_numbers):
            number = spelling.read([value]).item()
            if not math.isnan(number):
                return spelling, number
        if not (is_number or is_text or isinstance(value, date)) or not (
            spelling := self._as_times
        ):
            return None
        time = spelling.read([value]).item()
        # A year or a duration is no date, whether it is in the column or in the condition.
        is_small = abs(time) < EARLIEST_REAL_SECONDS and (is_number or str(value).isdecimal())
        fits = self._has_small_numbers if is_small else self._has_dates
        return (spelling, time) if fits and not math.isnan(time) else None

    @lazy
    def _as_numbers(self) -> Spelling | None:
        holds_times = self.field.kind == "date" or self.field.name in TIME_COLUMNS
        return None if holds_times else self._mostly("number")

    @lazy
    def _as_times(self) -> Spelling | None:
        return self._mostly("date")

    @lazy
    def _has_text(self) -> bool:
        return self._share(lambda cells: cells.is_text) > 0

    @lazy
    def _has_small_numbers(self) -> bool:
        return self._share(partial(_is_small_number, self._as_times)) > 0

    @lazy
    def _has_dates(self) -> bool:
        return self._share(lambda cells: ~_is_small_number(self._as_times, cells)) > 0

    def _mostly(self, kind: str) -> Spelling | None:
        """How to read the column as this kind, if most of it can be: a title may be "1984"."""
        spelling = self.field.spelt(kind, self.catalogue)
        if spelling == self.field.spelling:
            return spelling
        is_read = self._share(lambda cells: ~np.isnan(cells.measures(spelling))) >= 0.5
        return spelling if is_read else None

    def _check_label(self, value: Any) -> None:
        spelling = self.field.spelling
        if type(value) is bool:
            fits = self._share(lambda cells: cells.having(_FLAGS[True] + _FLAGS[False])) >= 0.5
        elif spelling and not spelling.has_strays:
            fits = False
        elif type(value) is str:
            fits = self._has_text
        else:
            fits = type(value) in (int, float) and self._share(lambda cells: cells.has_number) > 0
        if not fits:
            raise self._mistyped(value, "Give a value of the column's type")

    def _share(self, test: Test) -> float:
        return self.field.share(self.catalogue, test)

    def _mistyped(self, value: Any, remedy: str) -> OptionError:
        stored = (self.field.read(each.entries.records) for each in self.catalogue.segments)
        held = (
            value for cells in stored for value in cells.values[cells.n_stated > 0][:3].tolist()
        )
        return OptionError(
            f"{self.option} compares {self.field.name!r} with {quoted(value)}, but that column "
            f"holds values such as {examples(held)}. {remedy}."
        )


def _joined(join: np.ufunc, tests: list[Test], cells: Cells) -> Mask:
    passed = np.full(len(cells.values), join.identity, bool)
    for test in tests:
        passed = join(passed, test(cells))
    return passed


def _is_missing(spelling: Spelling | None, cells: Cells) -> Mask:
    return np.isnan(cells.measures(spelling)) if spelling else cells.is_missing


def _is_small_number(spelling: Spelling | None, cells: Cells) -> Mask:
    assert spelling is not None
    is_number = ~np.isnan(cells.measures(Spelling("number", ".")))
    return is_number & ~(np.abs(cells.measures(spelling)) >= EARLIEST_REAL_SECONDS)


def _equals(spelling: Spelling, numbers: list[float], cells: Cells) -> Mask:
    stored = cells.measures(spelling)
    found = np.isin(stored, [*numbers, *map(_in_single_precision, numbers)])
    if cells.values.dtype == object and (np.isnan(stored) & ~cells.is_missing).any():
        found |= cells.having(map(spelled, numbers))  # Those may be lists of numbers.
    return found


def _snapped(stored: Floats, bound: float) -> Floats:
    return np.where(stored == _in_single_precision(bound), bound, stored)


def _in_single_precision(number: float) -> float:
    """What a price such as 2.95 has become if it came in a column of float32."""
    return float(np.float32(number)) if abs(number) < 1e5 else number
