"""Finding the items that a call names, and refusing those that aren't there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arguments import OnUnknown
from indirect_rec.arrays import Id, Places
from indirect_rec.catalogue.catalogue import LIVE, Catalogue
from indirect_rec.catalogue.entries import Entries, ItemScoring
from indirect_rec.content.features import Features
from indirect_rec.content.gaps import warn_of_gaps
from indirect_rec.data.ids import IdMap, id_array, one_id, type_hint
from indirect_rec.data.reading import frame_columns, is_record, read_records
from indirect_rec.data.table import Table
from indirect_rec.errors import IdError, UnknownIdError, quoted
from indirect_rec.model.content import Content
from indirect_rec.scoring.item_estimator import ItemEstimator


class Item(NamedTuple):
    """One item, stored or not."""

    place: int  # -1 for a record
    among: Features  # those of its segment, or of the record alone
    row: int = 0
    entries: Entries | None = None  # of its segment, if it is stored
    records: Table | None = None  # the record, if it isn't

    @property
    def features(self) -> Features:
        return self.among if self.entries is None else self.among.take(np.array([self.row]))


@dataclass(eq=False, repr=False)
class ItemLookup:
    catalogue: Catalogue
    estimator: ItemEstimator
    model_ids: IdMap
    id_column: str

    def places(
        self, ids: NDArray[Any], on_unknown: OnUnknown = "error", name: str = "the call"
    ) -> Places:
        """Each item's place, removed and expired items included; -1 for one that is skipped."""
        places = self.catalogue.places(ids)
        if len(places) and places.min() < 0:
            if on_unknown != "skip":
                raise self._unknown(ids.item(places.argmin()))
            self.refuse_mistyped(ids[places < 0], name)
        return places

    def live_places(self, ids: NDArray[Any], now: float) -> Places:
        places = self.places(ids)
        if not (is_live := self.catalogue.is_live(places, now)).all():
            raise _departed(ids.item(is_live.argmin()))
        return places

    def find(self, item: Any, now: float) -> Item:
        if is_record(item):
            records = read_records([item], self.id_column)
            return Item(-1, self.estimator.encoder.encode(records), records=records)
        catalogue, id_ = self.catalogue, one_id(item, "item")
        if (place := catalogue.place(id_)) < 0:
            raise self._unknown(id_)
        number, row = catalogue.locate(place)
        entries = catalogue.segments[number].entries
        if catalogue.status[number].item(row) != LIVE or entries.expires.item(row) <= now:
            raise _departed(id_)
        return Item(place, entries.features, row, entries)

    def content(self, item: Item) -> Content:
        if item.records is not None:
            return Content(item.records, item.features)
        return self.catalogue.gather(np.array([item.place]), lambda entries: entries.content)

    def scoring(self, item: Item, now: float) -> ItemScoring:
        if item.records is not None:
            return self.estimator.unstored(self.content(item), now)
        return self.catalogue.gather(np.array([item.place]), lambda entries: entries.scoring)

    def scoring_of_many(self, items: Any, now: float) -> ItemScoring:
        """Ids, records, a mix of both, or a table of records, in the order given."""
        if (isinstance(items, np.ndarray) and items.ndim == 2) or frame_columns(items) is not None:
            return self._unstored(items, now)
        if isinstance(items, dict):
            raise IdError(
                "items is one dict. Pass a list of ids or records, even for a single one."
            )
        if not isinstance(items, list | tuple) or not any(map(is_record, items)):
            places = self.live_places(id_array(items, "items"), now)
            return self.catalogue.gather(places, lambda entries: entries.scoring)
        unstored = self._unstored([item for item in items if is_record(item)], now)
        if len(unstored) == len(items):
            return unstored
        stored = self.scoring_of_many([item for item in items if not is_record(item)], now)
        order = np.argsort([is_record(item) for item in items], kind="stable")
        return ItemScoring.stack([stored, unstored]).take(np.argsort(order))

    def refuse_mistyped(self, unknown_ids: NDArray[Any], name: str) -> None:
        """Where unknown ids are ordinary, "7" for 7 is still a mistake."""
        id_maps = self._id_maps
        if unknown_ids.dtype != object and all(each.ids.dtype != object for each in id_maps):
            return
        for id_ in dict.fromkeys(unknown_ids.tolist()):
            if hint := type_hint(id_, *id_maps):
                raise IdError(f"Item {id_!r} in {name} has the wrong type.{hint}")

    def _unstored(self, records: Any, now: float) -> ItemScoring:
        table, encoder = read_records(records, self.id_column), self.estimator.encoder
        content = self.estimator.encoded(table)
        if table.columns.keys() - encoder.kinds.keys():  # One of them may be `name` for `title`.
            warn_of_gaps(encoder.renamed(table), encoder, self.estimator.scorer.known.features)
        return self.estimator.unstored(content, now)

    def _unknown(self, id_: Id) -> UnknownIdError:
        if self.model_ids.row(id_) >= 0:
            hint = (
                " It has a row in the model, but no interaction trained it and it has no content."
            )
        else:
            hint = type_hint(id_, *self._id_maps)
        return UnknownIdError(
            f"Unknown item {quoted(id_)}.{hint}",
            "A new item needs add_items() first, or can be scored as a record. Calls that take "
            'many ids accept on_unknown="skip".',
            code="unknown_item",
        )

    @property
    def _id_maps(self) -> list[IdMap]:
        return [segment.ids for segment in self.catalogue.segments]


def _departed(id_: Id) -> UnknownIdError:
    return UnknownIdError(
        f"Item {id_!r} was removed or has expired.",
        "Bring it back with add_items(), or pass its record.",
        code="departed_item",
    )
