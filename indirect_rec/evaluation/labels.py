"""Items as people would name them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from indirect_rec.arrays import Id
from indirect_rec.catalogue.ids import id_array
from indirect_rec.catalogue.table import Table
from indirect_rec.recommender import Recommender

LONGEST_LABEL = 90


def records_of(rec: Recommender, ids: Iterable[Id]) -> Table:
    """Return the stored records of items that the catalogue holds."""
    catalogue = rec.state.catalogue
    return catalogue.gather(catalogue.places(id_array(ids, "ids")), lambda e: e.records)


def label_of(rec: Recommender, item: Id) -> str:
    """Return an item's title, or else its other text, as one line that is safe for a terminal."""
    record = sorted(records_of(rec, [item]).columns.items())
    texts = {name: cells[0] for name, cells in record if isinstance(cells[0], str)}
    titles = [text for name, text in texts.items() if re.fullmatch("(?i)title|headline|name", name)]
    text = (titles[-1] if titles else ", ".join(texts.values()))[: 10 * LONGEST_LABEL]
    text = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()
    return text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 3] + "..."
