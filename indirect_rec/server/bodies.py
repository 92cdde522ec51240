"""The JSON that the routes take. The OpenAPI page is made from these classes."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NotRequired

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, GetPydanticSchema, with_config
from pydantic_core import core_schema
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

from indirect_rec.limits import MAX_BATCH, MAX_BOOSTS, MAX_SERVED_LENGTH

# A misspelt option must not pass unnoticed, and "7" must not become 7.
_STRICT = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


def _wanting(what: str) -> GetPydanticSchema:
    """One message for a choice of types, in place of one for each."""
    return GetPydanticSchema(
        lambda source, handler: core_schema.custom_error_schema(
            handler(source), "wrong_type", custom_error_message=f"Input should be {what}"
        )
    )


def _seconds(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


Id = Annotated[int | str | list[int | str], _wanting("an id: an integer, a text or a list of them")]
Ids = Annotated[list[Id], Field(max_length=MAX_BATCH, fail_fast=True)]
Record = dict[str, Any]
Records = Annotated[list[Record], Field(max_length=MAX_BATCH, fail_fast=True)]
Time = Annotated[
    float
    | Annotated[str, Field(json_schema_extra={"format": "date-time"}), AfterValidator(_seconds)],
    _wanting("Unix time, or ISO 8601 text such as 2024-01-31T09:00Z"),
]
Length = Annotated[int, Field(ge=0, le=MAX_SERVED_LENGTH)]
Share = Annotated[float, Field(ge=0, le=1)]
Skipping = Literal["error", "skip"]
Ranking = Literal["auto", "score"]
PolicyName = Literal["epsilon_greedy", "ucb1", "thompson", "linucb", "linear_thompson"]


@with_config(_STRICT)
class Event(TypedDict):
    """A user met an item."""

    user_id: Id
    item_id: Id
    weight: NotRequired[float | None]
    """In the units that the model was trained on. Without one, the event is a typical like."""
    rating: NotRequired[float | None]
    """Another name for `weight`."""
    timestamp: NotRequired[Time | None]
    """Without one, the event takes the time of its arrival."""
    kind: NotRequired[Literal["click", "shown"] | None]
    """`shown` is an impression without a click."""


Events = Annotated[list[Event], Field(max_length=MAX_BATCH, fail_fast=True)]


class _Body(BaseModel):
    model_config = _STRICT


class Weighted(_Body):
    """An entry of a history with weights."""

    item_id: Id
    weight: float


class Exploring(_Body):
    """An exploration policy with its settings."""

    policy: PolicyName
    slots: Length | None = None
    seed: int | None = None
    epsilon: Share | None = None
    alpha: float | None = None


History = Annotated[
    Ids | Annotated[list[Weighted], Field(max_length=MAX_BATCH)],
    _wanting(f"a list of at most {MAX_BATCH:,} ids, or of objects with item_id and weight"),
]


class ListOptions(_Body):
    """The options that all lists of items take, with the meanings that they have in Python."""

    n: Length = 10
    candidates: Ids | None = None
    """The only items to offer."""
    where: Record | None = None
    """A filter, such as `{"section": "sport", "price": {"lt": 20}}`."""
    exclude: Ids | None = None
    exclude_seen: bool = True
    max_per: dict[str, int] | None = None
    """The most items for each value of a column, such as `{"brand": 2}`."""
    diversity: Share | None = None
    boost: (
        Annotated[
            list[Annotated[tuple[Record, float], Field(strict=False)]], Field(max_length=MAX_BOOSTS)
        ]
        | None
    ) = None
    """Pairs of a filter and a strength, such as `[[{"brand": "Acme"}, 1.0]]`."""
    max_showings: int | None = None
    """Rest the items that the user was shown this many times."""
    new_share: Share | None = None
    """The least share of the list that goes to new items."""
    explore: (
        Annotated[PolicyName | Exploring, _wanting("a policy's name, or an object with `policy`")]
        | None
    ) = None
    ranking: Ranking | None = None
    on_unknown: Literal["error", "skip", "fallback"] = "error"
    """`fallback` gives an unknown user the list of an anonymous one."""


class _ForUser(_Body):
    user_id: Id | None = None
    """Leave it out for an anonymous user."""
    profile: Record | None = None
    """A user's record, in place of `user_id`, if the recommender was wrapped with profiles."""
    history: History | None = None
    """Items that add to the user's stored history for this request, oldest first."""


class _AboutItem(_Body):
    item_id: Id | None = None
    item: Record | None = None
    """A record that need not be stored, in place of `item_id`."""


class Recommend(ListOptions, _ForUser):
    """A request for one user's list."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"user_id": "reader-001", "n": 5}]})


class RecommendMany(ListOptions):
    """A request for a list for each of some users."""

    user_ids: Annotated[list[Id | None], Field(max_length=MAX_SERVED_LENGTH)]


class Similar(ListOptions, _AboutItem):
    """A request for the items that are related to one."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"item_id": "article-001"}]})
    user_id: Id | None = None
    """Whoever is looking, for `exclude_seen`, `max_showings` and `explore`."""


class RecommendUsers(_AboutItem):
    """A request for the users who score an item highest."""

    n: Length = 10
    candidates: Ids | None = None
    """The only users to list."""
    exclude: Ids | None = None
    exclude_seen: bool = True
    on_unknown: Skipping = "error"


class Score(_ForUser):
    """A request for one user's scores."""

    items: Annotated[
        list[Annotated[Id | Record, _wanting("an id or a record")]],
        Field(max_length=MAX_BATCH, fail_fast=True),
    ]
    """Ids, or records that need not be stored."""
    on_unknown: Literal["error", "fallback"] = "error"


class Explain(_ForUser, _AboutItem):
    """A request for the parts of one score."""

    ranking: Ranking | None = None
    on_unknown: Literal["error", "fallback"] = "error"
