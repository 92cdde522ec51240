"""Events that say "no" in a column of their own, such as `event_type` or `label`."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np

from indirect_rec.arrays import Mask
from indirect_rec.data.cells import as_floats, as_list, distinct_cells, dtype_kind, is_blank
from indirect_rec.data.event_columns import is_rating_name
from indirect_rec.data.labels import spelled
from indirect_rec.data.names import name_key, words_of
from indirect_rec.errors import IndirectRecWarning, examples, quoted


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SHOWN = _set("shown show impression impressions display displayed exposure exposed served")
_AGAINST = _set(
    "remove removed removal delete deleted dislike disliked unlike unliked downvote downvoted down "
    "return returned refund refunded cancel canceled cancelled cancellation skip skipped hide "
    "hidden dismiss dismissed ignore ignored block blocked unfollow unsubscribe unfavorite unsave "
    "reject rejected negative not no"
)
_FOR = _set(
    "click clicked view viewed pageview pv detail read play played watch watched listen open add "
    "addtocart cart checkout buy bought purchase purchased order ordered transaction like liked "
    "up upvote fav favorite favourite bookmark save wishlist share comment follow download rate "
    "rating review complete completed delivered shipped paid positive"
)
# Names of columns that say what happened, and of those that say whether the user responded.
_TYPE_NAMES = _set(
    "kind type event eventtype eventname action actiontype activity activitytype interaction "
    "interactiontype behavior behaviortype behaviour behaviourtype feedback feedbacktype reaction "
    "status orderstatus outcome response sentiment thumb thumbs label target "
    "y reward value relevance preference polarity"
)
_CLICK_NAMES = _set("label target click clicks clicked")
_LIKE_NAMES = _set("like liked recommend recommended voted up thumbs positive polarity")
# Names of flags for one outcome among several, so that a 0 may or may not be a refusal.
_OUTCOME_NAMES = _FOR | _set("converted conversion engaged finished relevant interested accepted")
# In a column of any other name, these words are as likely to be a country or a genre.
_TELLING = (_SHOWN | _AGAINST) - _set("show display no not down block")
_SHOWINGS = _SHOWN & _TELLING
_FLAGS = dict.fromkeys(_set("1 true t yes y"), True) | dict.fromkeys(
    _set("0 -1 false f no n"), False
)
# A column with more distinct values than this describes the item or the visit, and not the act.
MAX_TYPES = 30


class Refusals(NamedTuple):
    shown: Mask  # offered, and not taken up
    against: Mask  # met, and turned down
    offered: Mask  # flagged as an impression, which a click may be too
    taken: Mask  # met with a response


def find_refusals(columns: dict[str, Any], taken: Mask, typed: str | None = None) -> Refusals:
    """Mark the events that are no likes, and warn of each column that says so, or might.

    `typed` names a column that says what happened, whatever it is called. `taken` marks the
    events whose weight or kind already tells of a response.
    """
    refusals = Refusals(np.zeros_like(taken), np.zeros_like(taken), np.zeros_like(taken), taken)
    for name, cells in columns.items():
        _mark(name, cells, name == typed or name_key(name) in _TYPE_NAMES, refusals)
    return refusals._replace(shown=refusals.shown | (refusals.offered & ~refusals.taken))


def _mark(name: str, cells: Any, is_type: bool, refusals: Refusals) -> None:
    in_order = [word for word in words_of(name) if word not in ("is", "was", "has", "flag")]
    words = set(in_order)
    is_named = is_type or is_rating_name(name) or words & (_CLICK_NAMES | _LIKE_NAMES | _AGAINST)
    is_outcome = words <= _OUTCOME_NAMES
    is_showing = not is_named and not _SHOWINGS.isdisjoint(in_order[-1:])
    is_any = not (is_named or is_outcome or is_showing)
    if (
        is_any
        and (kind := dtype_kind(cells)) != "O"
        and not (kind in "if" and -1 in as_floats(cells))
    ):
        return
    if not is_named and len(set(map(_label, as_list(cells[:1000])))) > MAX_TYPES:
        return
    codes, distinct = distinct_cells(cells)
    values = [_label(cell) for cell in distinct]
    stated = [value for value in dict.fromkeys(values) if value]
    shown, against, offered = [], [], []
    if stated and all(value.lower() in _FLAGS for value in stated):
        yes, no = ([v for v in stated if _FLAGS[v.lower()] == flag] for flag in (True, False))
        if words & _AGAINST:
            against = yes
        elif words <= _CLICK_NAMES:
            shown = no
        elif words <= _LIKE_NAMES or is_rating_name(name):
            against = no
        elif is_showing:
            offered = yes
        if is_any:  # Under any name, -1 may be a vote against, unless it stands for a missing id.
            doubtful = [value for value in no if value == "-1" and "id" not in words]
        else:
            doubtful = [] if shown or against or is_showing or words & _AGAINST else no
    elif is_type:
        shown = [value for value in stated if _is_showing(value)]
        against = [value for value in stated if _says(value, _AGAINST) and value not in shown]
        read = {*shown, *against}
        doubtful = [v for v in stated if v not in read and (_says(v, _SHOWN) or not _says(v, _FOR))]
    elif is_named or is_showing:
        doubtful = stated
    else:
        doubtful = [v for v in stated if len(words_of(v)) < 4 and _says(v, _TELLING)]
    tells_response = (is_named or is_outcome) and not words & _AGAINST
    taken = [v for v in stated if _FLAGS.get(v.lower(), True)] if tells_response else []
    for mask, marked in zip(refusals, (shown, against, offered, taken), strict=True):
        if chosen := set(marked):
            mask |= np.array([value in chosen for value in values])[codes]
    if offered:
        _warn(
            f"Events whose {name!r} is {examples(sorted(offered))} count as no likes, unless they "
            "have a weight, or another column tells of a response such as a click."
        )
    if shown or against:
        _warn(f"Events whose {name!r} is {examples(sorted(shown + against), 8)} count as no likes.")
    if doubtful:
        _warn(
            f"The column {name!r} isn't read, so events count as likes whether it says "
            f"{examples(sorted(doubtful))} or anything else. If some mean no, leave them out"
            + (", or make this the weight column." if is_rating_name(name) else ".")
        )


def _is_showing(value: str) -> bool:
    """The view of an impression is a showing, while that of a show may be anything."""
    responses = _FOR - {"view", "viewed"} if _says(value, _SHOWINGS) else _FOR
    return _says(value, _SHOWN) and not _says(value, responses)


def _label(cell: Any) -> str:
    if isinstance(cell, str):
        return "" if is_blank(cell) else cell.strip().removesuffix(".0")[:80]
    return "" if is_blank(cell) else spelled(cell) if isinstance(cell, float) else quoted(cell)


def _says(value: str, vocabulary: frozenset[str]) -> bool:
    words = words_of(value)
    return not vocabulary.isdisjoint(words) or (
        vocabulary is _AGAINST and value.lower().startswith(("remove", "dislike", "thumbsdown"))
    )


def _warn(message: str) -> None:
    warnings.warn(message, IndirectRecWarning, stacklevel=2)
