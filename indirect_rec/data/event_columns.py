"""Which column of an events table is which, for Python and the command line alike."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping

from indirect_rec.data.names import name_key, words_of
from indirect_rec.errors import EventError, IndirectRecWarning, examples

# Each role is found by its own name, or else by one of these.
ROLES = {
    "user_id": "user uid customer_id visitor_id reader_id member_id",
    "item_id": "item iid movie_id product_id article_id book_id track_id sku",
    "weight": "rating stars quantity qty count plays",
    "timestamp": "time date datetime created_at event_time",
    "kind": "",
}
RATING_WORDS = frozenset({"rating", "ratings", "stars", "score", "vote", "overall", "grade"})

_ROLE_BY_KEY = {name_key(n): role for role, names in ROLES.items() for n in (role, *names.split())}


def role_names(role: str) -> list[str]:
    return [role, *ROLES[role].split()]


def role_of(name: str) -> str | None:
    return _ROLE_BY_KEY.get(name_key(name))


def is_rating_name(name: str) -> bool:
    return not RATING_WORDS.isdisjoint(words_of(name))


def find_roles(
    names: Iterable[str],
    chosen: Mapping[str, str | None],
    prefers_ratings: bool = False,
    is_file: bool = False,
) -> dict[str, str]:
    """The column of each role that has one. A `chosen` column goes first; None means to use none.

    Two columns for an optional role are both passed over, except in a file, where options choose.

    >>> find_roles(["userId", "sku", "Quantity", "date", "note"], {"timestamp": None})
    {'user_id': 'userId', 'item_id': 'sku', 'weight': 'Quantity'}
    """
    found: dict[str, list[str]] = {}
    for name in names:
        if name not in chosen.values() and (role := role_of(name)):
            found.setdefault(role, []).append(name)
    roles = {role: name for role, name in chosen.items() if name is not None}
    for role, candidates in found.items():
        if role in chosen:
            continue
        if len(candidates) > 1:
            candidates = (
                [name for name in candidates if name == role]
                or [name for name in candidates if name_key(name) == name_key(role)]
                or [name for name in candidates if prefers_ratings and name == "rating"]
                or [name for name in candidates if prefers_ratings and is_rating_name(name)]
                or candidates
            )
        if len(candidates) == 1:
            roles[role] = candidates[0]
            continue
        doubt = f"The columns {examples(candidates)} could each be the {role}."
        if is_file or role.endswith("_id"):
            raise EventError(doubt, f"Rename the right one to {role}.", code=f"which_{role}")
        remedy = f"They aren't read; give one column named {role}."
        warnings.warn(f"{doubt} {remedy}", IndirectRecWarning, stacklevel=2)
    return roles
