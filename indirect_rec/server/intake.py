"""Events that are checked and stored now, and applied a moment later with those that follow.

`observe` costs about as much for a dozen events as for hundreds. Clients that each wait for their
reply can't fill a large batch, so under many of them the reply doesn't wait for `observe`.
"""

from __future__ import annotations

import time
from typing import Any

from indirect_rec.arguments import OnUnknown
from indirect_rec.recommender import Recommender
from indirect_rec.serving import writes
from indirect_rec.serving.draft import Draft


class Intake(Recommender):
    """Refuses the events that `observe` would refuse, and only journals the others."""

    def __init__(self, draft: Draft, users: set[Any]) -> None:
        super().__init__(draft, time.time)
        self._draft, self._users = draft, users

    def observe(self, events: Any, *, on_unknown: OnUnknown = "error") -> writes.Observed:
        """Journal the events, and add their users to those who have some waiting."""
        state, now = self.state, self.clock()
        read = writes.read_new_events(state, events, now)
        taken = read.take(state.items.places(read.items, on_unknown, "the events") >= 0)
        for user in set(taken.users[~taken.shown].tolist()):
            state.users.refuse_mistyped(user, "the events")
        self._draft.gather(taken, now)
        self._users.update(taken.users.tolist())
        return writes.Observed(len(taken), len(read) - len(taken), 0, 0)
