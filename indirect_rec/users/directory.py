"""Finding the users that a call names, with the histories that it gives for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arguments import OnUnknown
from indirect_rec.arrays import Floats, Id, Keys, Rows, UserRows
from indirect_rec.data.event_reading import read_weights
from indirect_rec.data.ids import IdMap, id_array, one_id, type_hint
from indirect_rec.data.log import EventLog
from indirect_rec.errors import EventError, IdError, OptionError, UnknownIdError, quoted
from indirect_rec.model.history_encoder import HistoryEncoder
from indirect_rec.model.known import Known
from indirect_rec.scoring.lookup import ItemLookup
from indirect_rec.users.described import Answers, Profile, is_unnamed, read_user
from indirect_rec.users.profiles import Profiles


class History(NamedTuple):
    """Items that a user met, in order. A weight of NaN means seen and nothing more."""

    keys: Keys
    weights: Floats


class Users(NamedTuple):
    """The users that a call names, checked but not yet built into a batch."""

    ids: NDArray[Any]
    rows: UserRows  # or negative
    histories: Sequence[History | None] | None  # given with the call

    def take(self, chunk: slice) -> Users:
        return Users(self.ids[chunk], self.rows[chunk], self.histories and self.histories[chunk])


@dataclass(eq=False, repr=False)
class UserDirectory:
    """Everyone of whom something is known: from training, from later events or from a profile."""

    known: Known
    ids: IdMap  # of the base model's rows
    items: ItemLookup
    log: EventLog
    history_encoder: HistoryEncoder | None
    profiles: Profiles | None

    def has(self, user: Id) -> bool:
        if self.ids.row(user) >= 0 or self.log.has_user(user):
            return True
        return self.profiles is not None and self.profiles.has(user)

    def one(self, user: Id | None, history: Any, on_unknown: OnUnknown) -> Users:
        """The user, or no one if the id is unknown and to be skipped."""
        ids = np.empty(1, object)
        ids[0] = user = read_user(user, "user")
        row = self.ids.row(user)
        if row < 0 and not self._is_admitted(user, on_unknown):
            return Users(ids[:0], np.zeros(0, int), None)
        histories = None if history is None else [self._history(history, on_unknown)]
        return Users(ids, np.array([row]), histories)

    def many(self, users: Any, history: Any = None, on_unknown: OnUnknown = "error") -> Users:
        return self.named(user_id_array(users), history, on_unknown)[0]

    def named(self, ids: NDArray[Any], history: Any, on_unknown: OnUnknown) -> tuple[Users, Rows]:
        """The users, and which of `ids` they are, as some may be skipped."""
        rows = self.ids.rows(ids)
        is_kept = rows >= 0
        is_kept[~is_kept] = [self._is_admitted(id_, on_unknown) for id_ in ids[~is_kept].tolist()]
        kept, histories = np.flatnonzero(is_kept), None
        if (each := self.per_user(history, ids, "history")) is not None:
            histories = [
                None if each[i] is None else self._history(each[i], on_unknown) for i in kept
            ]
        elif history is not None:
            histories = [self._history(history, on_unknown)] * len(kept)
        return Users(ids[kept], rows[kept], histories), kept

    def per_user(self, values: Any, users: NDArray[Any], name: str) -> list[Any] | None:
        """Each user's own list, from a dict by user or a list of lists; None if all share one."""

        def is_list(value: Any) -> bool:
            if isinstance(value, tuple):  # A tuple may be an item's id.
                return self.items.catalogue.place(one_id(value, name)) < 0
            return value is None or (
                hasattr(value, "__len__") and not isinstance(value, str | bytes)
            )

        if isinstance(values, Mapping):
            if values and not any(map(is_list, values.values())):
                return None
            for user in values.keys() - set(users.tolist()):
                self.refuse_mistyped(user, name)
            return [values.get(user) for user in users.tolist()]
        if not (
            isinstance(values, list | tuple | np.ndarray)
            and len(values)
            and all(map(is_list, values))
        ):
            return None
        if len(values) != len(users):
            raise IdError(
                f"{name} has {len(values)} lists for {len(users)} users. Give one per user."
            )
        return list(values)

    def refuse_mistyped(self, user: Id, name: str) -> None:
        """Where unknown ids are ordinary, "7" for 7 is still a mistake."""
        if self.ids.row(user) >= 0 or self.log.has_user(user):
            return
        if hint := type_hint(user, self.ids, *self.log.clickers):
            raise IdError(f"User {user!r} in {name} has the wrong type.{hint}")

    def _history(self, history: Any, on_unknown: OnUnknown) -> History:
        """Read a list of item ids, or weights by item id as a mapping or an indexed Series."""
        if isinstance(history, pd.Series) and history.index.name == self.items.id_column:
            history = history.to_dict()
        ids = id_array(history, "history")
        weights = np.array([self.known.feedback.plain_like]).repeat(len(ids))
        if isinstance(history, Mapping):
            weights = read_weights(list(history.values()), "history's items")
            if np.isnan(weights).any():
                raise EventError("A weight in history is None. Give a number for each item.")
        keys, are_all_found = self.items.catalogue.keys_of(ids)
        if are_all_found:
            return History(keys, weights)
        is_found = self.items.places(ids, on_unknown) >= 0
        return History(keys[is_found], weights[is_found])

    def _is_admitted(self, user: Id | None, on_unknown: OnUnknown) -> bool:
        if isinstance(user, Answers):
            self.known.require("An interview", factors=True, interactions=True)
        elif isinstance(user, Profile) and self.profiles is None:
            raise OptionError(
                f"The user is the record {quoted(user.record)}, but no profiles were learned from. "
                "Pass wrap(..., users=), or give a user id, or Answers({...}) about items."
            )
        if user is None or isinstance(user, Answers | Profile) or self.has(user):
            return True
        hint = type_hint(user, self.ids)
        if on_unknown == "error" or hint:
            raise UnknownIdError(
                f"Unknown user {quoted(user)}.{hint}",
                "For a new visitor, pass None with history=[...], observe() their events first, "
                'or use on_unknown="fallback".',
                code="unknown_user",
            )
        return on_unknown == "fallback"


def user_id_array(users: Any) -> NDArray[Any]:
    """User ids, among which None is an anonymous user, and others may be described."""
    if isinstance(users, list | tuple) and any(map(is_unnamed, set(map(type, users)))):
        return np.fromiter((read_user(user, "users") for user in users), object, len(users))
    return id_array(users, "users")
