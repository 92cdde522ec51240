"""From a call's options to its policies, in the order in which they apply."""

from __future__ import annotations

from typing import Any

from indirect_rec.arguments import objects
from indirect_rec.lists.policies.boost import Boost
from indirect_rec.lists.policies.contract import Policy
from indirect_rec.lists.policies.diversity import Diversity
from indirect_rec.lists.policies.exploration import as_exploration
from indirect_rec.lists.policies.max_per import MaxPer
from indirect_rec.lists.policies.max_showings import MaxShowings
from indirect_rec.lists.policies.quota import Quota
from indirect_rec.scoring.lookup import ItemLookup


def read_policies(
    items: ItemLookup,
    max_showings: Any,
    boost: Any,
    diversity: Any,
    policies: Any,
    max_per: Any,
    new_share: Any,
    explore: Any,
) -> tuple[Policy, ...]:
    """The caller's own policies come before the cap, the quota and exploration, so those hold."""
    chosen: list[Policy] = []
    if max_showings is not None:
        chosen.append(MaxShowings(max_showings))
    if boost is not None:
        chosen.append(Boost.read(boost, items))
    if diversity is not None and (varied := Diversity(diversity)).weight:
        chosen.append(varied)
    if policies is not None:
        chosen += objects("policies", policies, Policy, "Policy")
    if max_per is not None and (capped := MaxPer.read(max_per, items)).caps:
        chosen.append(capped)
    if new_share is not None:
        chosen.append(Quota(new_share))
    if explore is not None:
        chosen.append(as_exploration(explore))
    return tuple(chosen)
