"""Every form in which items can be given, read into one `Table`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy.sparse as sp

from indirect_rec.data.cells import is_blank
from indirect_rec.data.ids import distinct_ids
from indirect_rec.data.names import name_key
from indirect_rec.data.plain import column_of, dense
from indirect_rec.data.table import Table
from indirect_rec.data.times import TIME_KEYS, with_order_settled
from indirect_rec.errors import ContentError, IdError, examples, quoted
from indirect_rec.forks import importing
from indirect_rec.limits import MAX_COLUMNS

# Where a table's ids came from. Unnamed integers may be ids, or what filtering left of a default
# index; "order" is that of a bare list.
IdSource = Literal["given", "unnamed_index", "default_index", "order"]

ONE_ROW_EACH = (
    "Keep one row for each id. If the rows are a product's variants, merge them, or use the "
    "variants' own ids."
)


class Unstored(Table):
    """Records that are only scored, and so have passed none of the checks of `add_items`."""


def read_table(items: Any, id_column: str) -> tuple[Table, IdSource]:
    """Read a table, a list of records, a mapping of id to record, or a bare list or matrix."""
    if (columns := frame_columns(items)) is not None:
        return _from_frame(items, columns, id_column)
    if isinstance(items, pd.Series) and id_column not in items.index:
        return _from_records(items.tolist(), items.index, id_column), _index_source(items.index)
    if isinstance(items, Mapping | pd.Series):
        if id_column not in items:
            return _from_records(list(items.values()), list(items), id_column), "given"
        if isinstance(items[id_column], list | np.ndarray | pd.Series):
            raise ContentError("The items are a dict of columns. Pass pandas.DataFrame(items).")
        items = [items]
    if sp.issparse(items):
        items = dense(items, "vector")
    if isinstance(items, np.ndarray) and items.ndim == 2:
        return Table(np.arange(len(items)), {"vector": column_of(items, "vector")}), "order"
    if isinstance(items, str | bytes) or not np.iterable(items):
        raise ContentError(
            f"Can't read items from {quoted(items)}. Pass a table, a list of records, or a mapping "
            "of id to record, text or vector."
        )
    records = list(items)
    if not any(isinstance(record, Mapping | pd.Series) for record in records):
        source: IdSource = "order" if records else "given"
        return _from_records(records, range(len(records)), id_column), source
    for place, record in enumerate(records):
        if not isinstance(record, Mapping | pd.Series) or id_column not in record:
            raise IdError(
                f"Record {place} has no {id_column!r}: {quoted(record)}. Give every record an id, "
                "or name the id column with id_column=."
            )
    return _from_records(records, [record[id_column] for record in records], id_column), "given"


def read_records(records: Any, id_column: str) -> Unstored:
    """Read a list, a matrix or a table of records that aren't stored, and so need no ids."""
    if (columns := frame_columns(records)) is None:
        return Unstored(np.arange(len(records)), _record_columns(list(records), id_column))
    _check_width(len(columns))
    content = {name: column_of(cells, name) for name, cells in columns.items() if name != id_column}
    return Unstored(np.arange(len(records)), content)


def is_record(item: Any) -> bool:
    """Tell a record or a vector from an id. A string and a tuple are always ids."""
    return isinstance(item, dict | list | np.ndarray | pd.Series | Mapping)


def frame_columns(frame: Any) -> dict[str, Any] | None:
    """The columns of a pandas, Polars or Arrow table, or None for anything else."""
    if isinstance(frame, pd.DataFrame):
        names = [str(name) for name in frame.columns]
        if len(set(names)) < len(names):
            repeated = {name for name in names if names.count(name) > 1}
            raise ContentError(
                f"Duplicate column names: {examples(repeated)}. Rename or drop them."
            )
        return {str(name): series for name, series in frame.items()}
    if isinstance(frame, dict | list | tuple | np.ndarray):
        return None
    with importing:
        import narwhals

    table = narwhals.from_native(frame, eager_only=True, pass_through=True)
    if not isinstance(table, narwhals.DataFrame):
        return None
    return {
        column.name: column.to_numpy()
        if column.dtype == narwhals.Array
        or (column.dtype.is_numeric() and column.dtype != narwhals.Int128)
        else column.to_list()
        for column in table.iter_columns()
    }


def _from_frame(frame: Any, columns: dict[str, Any], id_column: str) -> tuple[Table, IdSource]:
    _check_width(len(columns))
    source: IdSource = "given"
    if id_column in columns:
        ids = columns.pop(id_column)
    else:
        ids = frame.index if isinstance(frame, pd.DataFrame) else pd.RangeIndex(len(frame))
        source = _index_source(ids)
        if id_column not in ("item_id", "user_id", *ids.names):
            raise IdError(
                f"id_column is {id_column!r}, but the columns are {examples(columns, 20)}. "
                "Name one of them."
            )
    content = {name: _column(values, name) for name, values in columns.items()}
    return Table(distinct_ids(ids, "the table", ONE_ROW_EACH), content), source


def _index_source(index: pd.Index) -> IdSource:
    if index.name is not None or not len(index) or index.dtype.kind not in "iu":
        return "given"
    return "default_index" if (index.min(), index.max()) == (0, len(index) - 1) else "unnamed_index"


def _from_records(records: list[Any], ids: Iterable[Any], id_column: str) -> Table:
    return Table(
        distinct_ids(ids, "the records", ONE_ROW_EACH), _record_columns(records, id_column)
    )


def _record_columns(records: list[Any], id_column: str) -> dict[str, Any]:
    records = [_as_mapping(record) for record in records]
    keys = dict.fromkeys(key for record in records for key in record)
    names = {key: name for key in keys if (name := column_name(key)) != id_column}
    _check_width(len(names))
    return {name: _column([r.get(key) for r in records], name) for key, name in names.items()}


def column_name(key: Any) -> str:
    try:
        return str(key)
    except (ValueError, RecursionError):
        raise ContentError(f"{quoted(key)} can't name a column. Use a text.") from None


def _column(values: Any, name: str) -> Any:
    cells = column_of(values, name)
    return with_order_settled(cells) if name_key(name) in TIME_KEYS else cells


def _as_mapping(record: Any) -> Mapping[Any, Any]:
    if isinstance(record, dict | Mapping):
        return record
    if isinstance(record, pd.Series):
        return record.to_dict()
    if isinstance(record, str):
        return {"text": record}
    if isinstance(record, list | tuple | np.ndarray):
        if getattr(record, "ndim", 1) == 1 and not any(
            isinstance(entry, str) or is_record(entry) or isinstance(entry, tuple)
            for entry in record[:1]
        ):
            return {"vector": record}
    elif is_blank(record):
        return {}
    raise ContentError(
        f"{quoted(record)} is not a record. Give a mapping of column to value, a text or a vector."
    )


def _check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ContentError(
            f"There are {n_columns:,} columns; the limit is {MAX_COLUMNS:,}. "
            "Put numbers that belong together in one column of vectors."
        )
