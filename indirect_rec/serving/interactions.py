"""All that a state knows of who chose what, as a table to train on again."""

from __future__ import annotations

import numpy as np
import pandas as pd

from indirect_rec.data.events import Events
from indirect_rec.errors import OptionError
from indirect_rec.ranker.ranker import Ranker
from indirect_rec.serving.state import State

PAIR = ["user_id", "item_id"]


def held_interactions(state: State) -> pd.DataFrame:
    """The training interactions, followed by the clicks that were observed since."""
    histories, logged = state.known.histories, Events.stack(state.log.runs)
    if histories is None:
        raise OptionError(
            "This recommender was wrapped without its interactions.",
            "Pass them to wrap() or rewrap().",
            code="no_interactions",
        )
    users, items = state.model_ids.users.ids, state.known.ids.ids
    pairs = pd.DataFrame({"user_id": users[histories.owners], "item_id": items[histories.indices]})
    trained = pairs.assign(weight=histories.data.astype(float))
    observed = _as_table(logged.take(~logged.shown)).fillna(state.known.feedback.plain_like)
    if not (isinstance(state.ranker, Ranker) and state.ranker.tracker.is_timed):
        return pd.concat([trained, observed.drop(columns="timestamp")], ignore_index=True)

    # Times are kept only for each user's latest likes. Earlier ones take the earliest of those.
    latest = _as_table(state.ranker.latest_likes()).drop(columns="weight").drop_duplicates(PAIR)
    as_objects = dict.fromkeys(PAIR, object)
    times = pairs.astype(as_objects).merge(latest.astype(as_objects), "left", PAIR)["timestamp"]
    times = times.fillna(times.groupby(histories.owners).transform("min")).fillna(times.min())
    table = pd.concat([trained.assign(timestamp=times), observed], ignore_index=True)
    # Whatever is held of a forgotten user came after they returned, and a retrain goes by that.
    returned = state.forgotten.last_times(table["user_id"].to_numpy())
    return table.assign(timestamp=np.maximum(table["timestamp"], returned))


def _as_table(events: Events) -> pd.DataFrame:
    columns = events.users, events.items, events.weights, events.times
    return pd.DataFrame(dict(zip([*PAIR, "weight", "timestamp"], columns, strict=True)))
