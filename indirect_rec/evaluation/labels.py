"""Items as people would name them."""

from __future__ import annotations

import re

from indirect_rec.arrays import Id
from indirect_rec.recommender import Recommender

LONGEST_LABEL = 90


def label_of(rec: Recommender, item: Id) -> str:
    """Return an item's title, or else its other text, as one line that is safe for a terminal.

    Only content is shown: a column may be ignored because it is private.
    """
    kinds = rec.schema.columns
    record = sorted(rec.get_items([item])[item].items())
    texts = {
        name: value
        for name, value in record
        if isinstance(value, str) and kinds.get(name, "ignore") != "ignore"
    }
    titles = [text for name, text in texts.items() if re.fullmatch("(?i)title|headline|name", name)]
    text = (titles[-1] if titles else ", ".join(texts.values()))[: 10 * LONGEST_LABEL]
    text = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()
    return text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 3] + "..."
