"""Trying exploration policies on simulated visitors, whose true click rates are known."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from indirect_rec.arguments import whole_number
from indirect_rec.arrays import Id
from indirect_rec.data.ids import IdMap, distinct_ids, id_array
from indirect_rec.errors import OptionError, examples, quoted
from indirect_rec.inputs import Explore
from indirect_rec.recommender import Recommender


class Agent(Protocol):
    """Anything that chooses an item for each visitor, and is then told who clicked."""

    def choose(self, users: list[Id], items: list[Id]) -> list[Id]: ...

    def learn(self, users: list[Id], items: list[Id], clicked: list[bool]) -> None: ...


class Explorer:
    """A recommender and a policy as an `Agent`.

    Args:
        recommender: It works on a copy of this.
        explore: The policy. With None, it always shows the item with the highest score.
    """

    def __init__(self, recommender: Recommender, explore: Explore | None) -> None:
        self.recommender = recommender.copy(clock=time.time)
        self._explore = explore

    def choose(self, users: list[Id], items: list[Id]) -> list[Id]:
        lists = self.recommender.recommend_many(
            users, 1, candidates=items, exclude_seen=False, ranking="score", explore=self._explore
        )
        return lists.to_frame()["item_id"].tolist()

    def learn(self, users: list[Id], items: list[Id], clicked: list[bool]) -> None:
        kinds = np.where(clicked, "click", "shown").tolist()
        self.recommender.observe({"user_id": users, "item_id": items, "kind": kinds})


@dataclass(frozen=True, repr=False, eq=False)
class Simulation:
    """What happened in a simulation.

    Attributes:
        visits: A row for each visit: `user_id`, `item_id`, `clicked`, and `regret`, which is the
            click rate of that visitor's best item less that of the item shown.
    """

    visits: pd.DataFrame

    @property
    def regret(self) -> float:
        """The clicks lost, in expectation, against always showing each visitor's best item."""
        return float(self.visits["regret"].sum())

    @property
    def clicks(self) -> int:
        """The number of visits with a click."""
        return int(self.visits["clicked"].sum())

    def __repr__(self) -> str:
        counts = f"{len(self.visits):,} visits, {self.clicks:,} clicks"
        return f"Simulation({counts}, regret {self.regret:,.1f})"


def simulate(
    agent: Agent, click_rates: pd.DataFrame, visits: int = 5000, *, batch: int = 50, seed: int = 0
) -> Simulation:
    """Show one item to each of a run of random visitors, whose true click rates are given.

    Args:
        agent: Chooses the items, and is told who clicked.
        click_rates: The true probabilities, with user ids as the index and item ids as columns.
        visits: The number of visits.
        batch: The agent learns after each run of this many visits.
        seed: One seed gives every agent the same visitors and the same luck.

    Returns:
        Each visit, and the regret.

    Raises:
        OptionError: An argument is out of range.
    """
    rates, users, items = _read_rates(click_rates)
    visits, batch = whole_number("visits", visits), whole_number("batch", batch)
    rng = np.random.default_rng(whole_number("seed", seed, 0, 2**63 - 1))
    rows, luck = rng.integers(len(rates), size=visits), rng.random(visits)
    columns, clicked = np.empty(visits, int), np.empty(visits, bool)
    for start in range(0, visits, batch):
        now = slice(start, start + batch)
        visitors = users.ids[rows[now]].tolist()
        chosen = id_array(agent.choose(visitors, items.ids.tolist()), "the agent's choices")
        if len(chosen) != len(visitors) or (items.rows(chosen) < 0).any():
            raise OptionError(
                f"For {len(visitors)} visitors the agent made {len(chosen)} choices: "
                f"{examples(chosen.tolist())}. Choose one of the click rates' items for each."
            )
        columns[now] = items.rows(chosen)
        clicked[now] = luck[now] < rates[rows[now], columns[now]]
        agent.learn(visitors, chosen.tolist(), clicked[now].tolist())
    regret = rates.max(axis=1)[rows] - rates[rows, columns]
    ids = {"user_id": users.ids[rows], "item_id": items.ids[columns]}
    return Simulation(pd.DataFrame({**ids, "clicked": clicked, "regret": regret}))


def _read_rates(table: pd.DataFrame) -> tuple[Any, IdMap, IdMap]:
    rates = table.to_numpy() if isinstance(table, pd.DataFrame) else np.empty(0)
    if not (rates.size and rates.dtype.kind in "fiub" and ((rates >= 0) & (rates <= 1)).all()):
        raise OptionError(
            f"click_rates is {quoted(table)}. Give a pandas table of users by items, with a "
            "probability from 0 to 1 in every cell."
        )
    users, items = distinct_ids(table.index, "the users"), distinct_ids(table.columns, "the items")
    return rates.astype(float), IdMap(users), IdMap(items)
