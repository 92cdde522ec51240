"""Finding the items that a call names, and refusing those that aren't there."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Id, Rows
from indirect_rec.catalogue.entries import Served
from indirect_rec.catalogue.ids import id_array, one_id, type_hint
from indirect_rec.catalogue.reading import frame_columns, is_record, read_records
from indirect_rec.catalogue.table import Table
from indirect_rec.content.features import Features
from indirect_rec.errors import IdError, OptionError, UnknownIdError, examples
from indirect_rec.ranking.publication import stated_times
from indirect_rec.serving.estimating import from_content
from indirect_rec.serving.state import State

OnUnknown = Literal["error", "skip", "fallback"]


class Item(NamedTuple):
    """One item, stored or not."""

    id: Id | None
    place: int  # -1 for a record
    features: Features
    records: Table | None = None  # the record, if it isn't stored


def check_on_unknown(choice: str, *allowed: str) -> None:
    if choice not in ("error", *allowed):
        raise OptionError(
            f"on_unknown is {choice!r}. Here it can be {examples(('error', *allowed))}."
        )


def item_places(state: State, ids: NDArray[Any], on_unknown: OnUnknown = "error") -> Rows:
    """Each item's place, removed and expired items included; -1 for one that is skipped."""
    places = state.catalogue.places(ids)
    if on_unknown != "skip" and len(places) and places.min() < 0:
        raise unknown_item(state, ids.item(places.argmin()))
    return places


def live_places(state: State, ids: NDArray[Any], now: float) -> Rows:
    places = item_places(state, ids)
    if not (is_live := state.catalogue.is_live(places, now)).all():
        raise UnknownIdError(
            f"Item {ids.item(is_live.argmin())!r} was removed or has expired. "
            "Bring it back with add_items(), or pass its record."
        )
    return places


def find_item(state: State, item: Any, now: float) -> Item:
    if is_record(item):
        records = read_records([item], state.options.id_column)
        return Item(None, -1, state.encoder.encode(records), records)
    places = live_places(state, id_array([one_id(item, "item")], "item"), now)
    return Item(item, int(places[0]), state.catalogue.gather(places, lambda e: e.features))


def served_item(state: State, item: Item) -> Served:
    if item.records is not None:
        return _unstored(state, item.records, item.features)
    return state.catalogue.gather(np.array([item.place]), lambda entries: entries.served)


def served_items(state: State, items: Any, now: float) -> Served:
    """Ids, records, a mix of both, or a table of records, in the order given."""
    id_column = state.options.id_column
    if (isinstance(items, np.ndarray) and items.ndim == 2) or frame_columns(items) is not None:
        records = read_records(items, id_column)
        return _unstored(state, records, state.encoder.encode(records))
    if isinstance(items, dict):
        raise IdError("items is one dict. Pass a list of ids or records, even for a single one.")
    if not isinstance(items, list | tuple) or not any(map(is_record, items)):
        places = live_places(state, id_array(items, "items"), now)
        return state.catalogue.gather(places, lambda entries: entries.served)
    records = read_records([item for item in items if is_record(item)], id_column)
    served = _unstored(state, records, state.encoder.encode(records))
    if len(records) == len(items):
        return served
    stored = served_items(state, [item for item in items if not is_record(item)], now)
    order = np.argsort([is_record(item) for item in items], kind="stable")
    return Served.stack([stored, served]).take(np.argsort(order))


def _unstored(state: State, records: Table, features: Features) -> Served:
    served = from_content(state, features)
    if state.age_term:
        served.published = stated_times(records, state.options.freshness)
    return served


def unknown_item(state: State, id_: Id) -> UnknownIdError:
    if state.model_ids.items.row(id_) >= 0:
        hint = " It has a row in the model, but no interaction trained it and it has no content."
    else:
        hint = item_type_hint(state, id_)
    return UnknownIdError(
        f"Unknown item {id_!r:.80}.{hint} A new item needs add_items() first, or can be scored as "
        'a record. Calls that take many ids accept on_unknown="skip".'
    )


def item_type_hint(state: State, id_: Id) -> str:
    return type_hint(id_, *(segment.ids for segment in state.catalogue.segments))


def refuse_twins(state: State, unknown_ids: NDArray[Any], name: str) -> None:
    """Where unknown ids are ordinary, "7" for 7 is still a mistake."""
    for id_ in unknown_ids[:1000].tolist():
        if hint := item_type_hint(state, id_):
            raise IdError(f"Item {id_!r} in {name} has the wrong type.{hint}")


def refuse_user_twin(state: State, unknown_id: Id, name: str) -> None:
    met = (run.clicks_by_user.ids for run in state.log.runs)
    if state.model_ids.users.row(unknown_id) >= 0 or state.log.has_user(unknown_id):
        return
    if hint := type_hint(unknown_id, state.model_ids.users, *met):
        raise IdError(f"User {unknown_id!r} in {name} has the wrong type.{hint}")
