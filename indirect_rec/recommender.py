"""What users hold: ids in, ids out."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from indirect_rec import storage
from indirect_rec.arguments import OnUnknown, Ranking, check_on_unknown, flag, whole_number
from indirect_rec.arrays import Floats, Id
from indirect_rec.base_model import BaseModel
from indirect_rec.catalogue.dates import check_expiry
from indirect_rec.content.embeddings import EmbeddingChoice
from indirect_rec.data.ids import IdMap, id_array, one_id
from indirect_rec.data.joining import with_model_ids
from indirect_rec.data.reading import read_table
from indirect_rec.lists.audience import audience
from indirect_rec.lists.candidates import Candidates
from indirect_rec.lists.eligibility import (
    NO_KEYS,
    open_places,
    read_candidates,
    read_filter,
)
from indirect_rec.lists.explanation import Explanation, explain
from indirect_rec.lists.filters import Filter
from indirect_rec.lists.policies.contract import Policy
from indirect_rec.lists.policies.reading import read_policies
from indirect_rec.lists.query import ListQuery
from indirect_rec.lists.results import ManyRecommendations, Recommendations
from indirect_rec.lists.similar import similar_items
from indirect_rec.model.history_encoder import HistoryEncoder
from indirect_rec.model.item_signal import ItemSignal
from indirect_rec.model.strategy import Strategy
from indirect_rec.model.term import TermSettings
from indirect_rec.model.updater import Updater
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.ranker.contract import RankSignal
from indirect_rec.serving import edits, forgetting, writes
from indirect_rec.serving.fingerprint import as_state, for_serving
from indirect_rec.serving.live import Head, Live
from indirect_rec.serving.options import Options
from indirect_rec.serving.schema import Schema
from indirect_rec.serving.state import State
from indirect_rec.serving.summary import Summary
from indirect_rec.serving.vectors import Vectors, item_vectors, user_vectors
from indirect_rec.terms.freshness import Freshness
from indirect_rec.users.batching import batch_of
from indirect_rec.users.interview import representative_items, representative_users
from indirect_rec.wrapping.fitting import fit
from indirect_rec.wrapping.other_users import with_users
from indirect_rec.wrapping.profiles import with_fresh_profiles, with_profiles
from indirect_rec.wrapping.rewrapping import refit, without_forgotten
from indirect_rec.wrapping.training import Training

Clock = Callable[[], float]
Where = Mapping[str, Any] | Filter
Path = str | os.PathLike[str]


def wrap(
    model: Any,
    items: Any,
    *,
    interactions: Any = None,
    user_ids: Iterable[Id] | None = None,
    item_ids: Iterable[Id] | None = None,
    id_column: str = "item_id",
    columns: Mapping[str, Any] | None = None,
    embeddings: EmbeddingChoice = False,
    strategy: Strategy | str = "auto",
    ranking: Ranking = "auto",
    index: str = "auto",
    updater: Updater | None = None,
    warm_tail: int = 0,
    freshness: Freshness | bool | None = None,
    signals: Sequence[ItemSignal | RankSignal] = (),
    terms: Sequence[TermSettings] = (),
    history_encoder: HistoryEncoder | None = None,
    users: Any = None,
    user_columns: Mapping[str, Any] | None = None,
    user_strategy: Strategy | str = "ridge",
    seed: int = 0,
    clock: Clock = time.time,
) -> Recommender:
    """Teach a trained model to score items it has never seen. The model is only read.

    `items` is a table, a list of records, or a mapping of id to record, text or vector; those the
    model doesn't know become new items. `interactions` is the training data, as a users-by-items
    matrix or a table: it makes scores more accurate, and says what each user has seen. `user_ids`
    and `item_ids` are in the model's row order. docs/reference.md describes the other options.
    """
    options = Options(
        id_column=id_column,
        columns=columns,
        embeddings=embeddings,
        strategy=strategy,
        ranking=ranking,
        index=index,
        updater=updater,
        warm_tail=warm_tail,
        freshness=freshness,
        signals=signals,
        terms=terms,
        history_encoder=history_encoder,
        user_columns=user_columns,
        user_strategy=user_strategy,
        seed=seed,
    )
    training = Training.read(model, interactions, user_ids, item_ids, id_column)
    ids = training.ids
    table = with_model_ids(*read_table(items, id_column), ids.items, ids.items_are_rows)
    now = clock()
    check_expiry(table, now)
    state = with_profiles(fit(training, table, options, now), training, users, now)
    return Recommender(_live(state), clock)


def load(path: Path, model: Any = None, *, clock: Clock = time.time) -> Recommender:
    """Open a saved folder, memory-mapped. Only a predict-function model must be passed again."""
    saved, checkout = storage.read(path)
    return Recommender(_live(for_serving(as_state(saved), model), checkout), clock)


def _live(state: State, checkout: storage.Checkout | None = None) -> Live:
    return Live(Head(with_fresh_profiles(state), checkout), with_fresh_profiles)


class Recommender:
    """A base model with a live catalogue around it. Make one with `wrap` or `load`.

    Any number of threads may call any method. Each call sees one whole state, and a write is
    visible to every call that starts after it returns.
    """

    def __init__(self, live: Live, clock: Clock) -> None:
        self._live, self._clock = live, clock

    def copy(self, *, clock: Clock | None = None) -> Recommender:
        """An independent recommender on the same state, which takes no time or memory to make.

        Changes to either don't reach the other. The copy is not tied to a saved folder.
        """
        return Recommender(_live(self.state), clock or self._clock)

    def with_users(
        self,
        user_ids: Iterable[Id],
        vectors: Any,
        *,
        interactions: Any = None,
        on_unknown: OnUnknown = "error",
    ) -> Recommender:
        """A copy that serves other users of the same factor model, from their trained vectors.

        A vector of zeros marks a user whom the model didn't train. `interactions` is a table,
        whose events count for their own users and make no trend.
        """
        check_on_unknown(on_unknown, "skip", "fallback")
        state = with_users(self.state, user_ids, vectors, interactions, on_unknown, self._clock())
        return Recommender(_live(state), self._clock)

    @property
    def clock(self) -> Clock:
        """The function that tells the time, in Unix seconds."""
        return self._clock

    @property
    def model(self) -> BaseModel:
        """The base model as its adapter presents it."""
        return self.state.known.base.model

    @property
    def schema(self) -> Schema:
        """The ids of the base model's rows, and the id column and the columns of the items."""
        return Schema.of(self.state)

    @property
    def state(self) -> State:
        """The current snapshot, for code that extends the library. It never changes."""
        return self._live.head.state

    def __repr__(self) -> str:
        summary = self.summary()
        columns = ", ".join(f"{name}: {kind}" for name, kind in summary.columns.items())
        return f"Recommender({summary.headline}; {columns}; strategy {summary.strategy})"

    def summary(self) -> Summary:
        """The columns and their weights, the settings chosen, and the validated gain."""
        return Summary.of(self.state, self._clock())

    # Scores

    def score(
        self, user: Id | None, item: Any, *, history: Any = None, on_unknown: OnUnknown = "error"
    ) -> float:
        """Score an id or a record. A record is not stored, and scores as it would once added."""
        state = self.state
        check_on_unknown(on_unknown, "fallback")
        batch = batch_of(state.users, state.users.one(user, history, on_unknown))
        now = self._clock()
        return state.scorer.scores(
            batch, state.items.scoring(state.items.find(item, now), now), now
        ).item()

    def score_matrix(
        self, users: Any, items: Any, *, history: Any = None, on_unknown: OnUnknown = "error"
    ) -> Floats:
        """Users by items, in the order asked. Items are ids, records, or a table of records."""
        state = self.state
        check_on_unknown(on_unknown, "fallback")
        users, now = state.users.many(users, history, on_unknown), self._clock()
        scoring = state.items.scoring_of_many(items, now)
        matrix = np.empty((len(users.ids), len(scoring)), np.float32)

        def fill(chunk: slice) -> None:
            matrix[chunk] = state.scorer.scores(
                batch_of(state.users, users.take(chunk)), scoring, now
            )

        size = state.scorer.users_at_once(len(scoring))
        in_chunks(fill, len(matrix), size, "Scoring", threads=False)
        return matrix

    def explain(
        self,
        user: Id | None,
        item: Any,
        *,
        history: Any = None,
        ranking: Ranking | None = None,
        on_unknown: OnUnknown = "error",
    ) -> Explanation:
        """The score and the rank score, the parts that add up to each, and the donors."""
        check_on_unknown(on_unknown, "fallback")
        query = self._query(1, None, None, False, (), ranking, on_unknown)
        users, items = query.directory.one(user, history, on_unknown), query.directory.items
        return explain(query.request(users, NO_KEYS, None), items.find(item, query.now))

    def confidence(self, item: Any) -> float:
        """From 0, when nothing known resembles the item, to 1 for a known item."""
        items, now = self.state.items, self._clock()
        return items.scoring(items.find(item, now), now).estimates.confidence.item()

    # Lists

    def recommend(
        self,
        user: Id | None,
        n: int = 10,
        *,
        history: Any = None,
        candidates: Any = None,
        where: Where | None = None,
        exclude: Any = None,
        exclude_seen: bool = True,
        max_per: Mapping[str, int] | None = None,
        diversity: float | None = None,
        boost: Sequence[tuple[Where, float]] | None = None,
        max_showings: int | None = None,
        new_share: float | None = None,
        explore: Any = None,
        policies: Sequence[Policy] | None = None,
        ranking: Ranking | None = None,
        on_unknown: OnUnknown = "error",
    ) -> Recommendations:
        """The user's best `n` items, known and new together. `None` is an anonymous user.

        `history` lists item ids, or maps them to weights, and adds to the user's stored history
        for this call. `new_share` is the least share of the list that goes to new items.
        `ranking="score"` orders the list by `score` alone, in place of the ranker. docs/rules.md
        describes `where`, `max_per`, `diversity`, `boost` and `max_showings`.
        """
        rules = max_showings, boost, diversity, policies, max_per, new_share, explore
        query = self._query(n, candidates, where, exclude_seen, rules, ranking, on_unknown)
        return query.for_one(query.directory.one(user, history, on_unknown), exclude)

    def recommend_many(
        self,
        users: Any,
        n: int = 10,
        *,
        history: Any = None,
        candidates: Any = None,
        where: Where | None = None,
        exclude: Any = None,
        exclude_seen: bool = True,
        max_per: Mapping[str, int] | None = None,
        diversity: float | None = None,
        boost: Sequence[tuple[Where, float]] | None = None,
        max_showings: int | None = None,
        new_share: float | None = None,
        explore: Any = None,
        policies: Sequence[Policy] | None = None,
        ranking: Ranking | None = None,
        on_unknown: OnUnknown = "error",
    ) -> ManyRecommendations:
        """`recommend` for each user. `history`, `candidates` and `exclude` may be per user."""
        rules = max_showings, boost, diversity, policies, max_per, new_share, explore
        query = self._query(n, None, where, exclude_seen, rules, ranking, on_unknown)
        return query.for_many(users, history, candidates, exclude, on_unknown)

    def _query(
        self,
        n: int,
        candidates: Any,
        where: Any,
        exclude_seen: bool,
        rules: tuple[Any, ...],
        ranking: Ranking | None,
        on_unknown: OnUnknown,
        state: State | None = None,
    ) -> ListQuery:
        """`rules` are the arguments of `read_policies`, if there are any."""
        state = state or self.state
        policies = read_policies(state.items, *rules) if rules else ()
        check_on_unknown(on_unknown, "skip", "fallback")
        n, where = whole_number("n", n, 0), read_filter(state.items, candidates, where, on_unknown)
        now, seed = self._clock(), state.options.seed
        exclude_seen, ranker = flag("exclude_seen", exclude_seen), state.ranker_for(ranking)
        return ListQuery(
            state.scorer, state.users, now, seed, n, where, exclude_seen, policies, ranker
        )

    def similar_items(
        self,
        item: Any,
        n: int = 10,
        *,
        user: Id | None = None,
        candidates: Any = None,
        where: Where | None = None,
        exclude: Any = None,
        exclude_seen: bool = True,
        max_per: Mapping[str, int] | None = None,
        diversity: float | None = None,
        boost: Sequence[tuple[Where, float]] | None = None,
        max_showings: int | None = None,
        new_share: float | None = None,
        explore: Any = None,
        policies: Sequence[Policy] | None = None,
        ranking: Ranking | None = None,
        on_unknown: OnUnknown = "error",
    ) -> Recommendations:
        """The items most related to this one, by content and by what users choose with it.

        `ranking="score"` goes by the cosine of the content alone. `user` is whoever is looking,
        for `exclude_seen`, `max_showings` and `explore`; it doesn't change the order.
        """
        rules = max_showings, boost, diversity, policies, max_per, new_share, explore
        state = self.state
        query = self._query(n, candidates, where, exclude_seen, rules, ranking, on_unknown, state)
        viewer = None if user is None else state.users.one(user, None, on_unknown)
        by_behaviour = (ranking or state.options.ranking) == "auto"
        found = state.items.find(item, query.now)
        return similar_items(query, found, viewer, exclude, by_behaviour)

    def recommend_users(
        self,
        item: Any,
        n: int = 10,
        *,
        candidates: Any = None,
        exclude: Any = None,
        exclude_seen: bool = True,
        on_unknown: OnUnknown = "error",
    ) -> Recommendations:
        """The users who score this item highest. `candidates` and `exclude` are user ids."""
        state = self.state
        check_on_unknown(on_unknown, "skip")
        now, n = self._clock(), whole_number("n", n, 0)
        found, exclude_seen = state.items.find(item, now), flag("exclude_seen", exclude_seen)
        return audience(
            state.scorer, state.users, found, n, candidates, exclude, exclude_seen, on_unknown, now
        )

    def candidates(self, ids: Iterable[Id], *, on_unknown: OnUnknown = "error") -> Candidates:
        """Prepare a set of items once, to pass as `candidates=` on many requests."""
        check_on_unknown(on_unknown, "skip")
        return read_candidates(self.state.items, ids, on_unknown)

    def representative_items(
        self, n: int = 10, *, candidates: Any = None, where: Where | None = None
    ) -> list[Id]:
        """The known items to ask a new user about. Pass `Answers({...})` as the user afterwards."""
        state = self.state
        chosen = read_filter(state.items, candidates, where, "error")
        keys = state.catalogue.keys(open_places(state.catalogue, self._clock(), chosen, NO_KEYS))
        return state.known.ids.ids[
            representative_items(state.known, whole_number("n", n, 0), keys)
        ].tolist()

    def representative_users(self, n: int = 10, *, candidates: Any = None) -> list[Id]:
        """The trained users whose reactions say most about a new item: show it to them first."""
        state = self.state
        rows = None if candidates is None else state.users.many(candidates).rows
        return state.users.ids.ids[
            representative_users(state.known, whole_number("n", n, 0), rows)
        ].tolist()

    # The live catalogue

    def has_item(self, id: Id, *, departed: bool = False) -> bool:
        """Whether the item is in the catalogue. With `departed`, removed and expired ones count."""
        catalogue = self.state.catalogue
        place = catalogue.place(one_id(id, "has_item"))
        return place >= 0 and (
            departed or bool(catalogue.is_live(np.array([place]), self._clock())[0])
        )

    def has_user(self, id: Id) -> bool:
        """Whether the user has a row in the base model, a profile, or events from `observe`."""
        return self.state.users.has(one_id(id, "has_user"))

    def get_items(
        self, ids: Iterable[Id], *, on_unknown: OnUnknown = "error"
    ) -> dict[Id, dict[str, Any]]:
        """The stored record of each item, removed and expired ones included, by id."""
        check_on_unknown(on_unknown, "skip")
        items = self.state.items
        places = items.places(id_array(ids, "ids"), on_unknown)
        table = items.catalogue.gather(places[places >= 0], lambda entries: entries.records)
        return dict(zip(table.ids.tolist(), table.records(), strict=True))

    def add_items(self, items: Any, *, id_column: str | None = None) -> None:
        """Add items, or replace their records. An `expires_at` column retires them on time."""
        with self._live.lock:
            records, now = writes.read_new_items(self.state, items, id_column), self._clock()
            writes.check_times(self.state, records, now)
            self._live.commit(writes.add(self.state, records, now), now, records=records)

    def update_items(
        self, items: Any, *, id_column: str | None = None, on_unknown: OnUnknown = "error"
    ) -> None:
        """Change some fields of stored items, and keep the rest. In a record, None clears one."""
        check_on_unknown(on_unknown, "skip")
        with self._live.lock:
            now = self._clock()
            read = edits.read_edits(self.state, items, id_column, on_unknown, now)
            self._live.commit(edits.update(self.state, read, now), now, edits=read)

    def remove_items(self, ids: Iterable[Id], *, on_unknown: OnUnknown = "error") -> None:
        """Stop recommending items. They still count in histories and as donors."""
        check_on_unknown(on_unknown, "skip")
        checked = id_array(ids, "ids")
        with self._live.lock:
            state = writes.remove(self.state, checked, on_unknown)
            if on_unknown == "skip":
                checked = checked[state.catalogue.places(checked) >= 0]
            self._live.commit(state, self._clock(), removals=checked)

    def observe(self, events: Any, *, on_unknown: OnUnknown = "error") -> writes.Observed:
        """Take in events since training: they count as seen, and warm new items up.

        Repeats of a pair add up if they are implicit feedback; of ratings, the latest counts.
        """
        check_on_unknown(on_unknown, "skip")
        with self._live.lock:
            now = self._clock()
            read = writes.read_new_events(self.state, events, now)
            state, counts = writes.observe(self.state, read, on_unknown, now)
            if counts.skipped:
                read = read.take(state.catalogue.places(read.items) >= 0)
            self._live.commit(state, now, events=read)
        return counts

    def forget_users(self, ids: Iterable[Id], *, on_unknown: OnUnknown = "error") -> None:
        """Erase these users' ids, vectors, profiles and events, from the folder at the next save.

        A `rewrap` doesn't bring them back. docs/rules.md says what only a retrain can remove.
        """
        check_on_unknown(on_unknown, "skip")
        gone = IdMap(id_array(ids, "ids"))
        with self._live.lock:
            state, now = self.state, self._clock()
            forgetting.check_users(state, gone.ids, on_unknown)
            hashed = state.forgotten.newly(gone.ids, now)
            state = forgetting.forget(state, hashed, lambda users: gone.rows(users) >= 0)
            self._live.commit(state, now, forgotten=hashed)

    def rewrap(
        self,
        model: Any,
        *,
        interactions: Any = None,
        user_ids: Iterable[Id] | None = None,
        item_ids: Iterable[Id] | None = None,
        trained_until: Any = None,
        keep_settings: bool = False,
        **options: Any,
    ) -> Recommender:
        """A new recommender on a retrained model, with this one's catalogue and unlearned events.

        `wrap`'s options carry over unless given again. Id lists and interactions never do. Writes
        that arrive meanwhile reach both recommenders.
        """

        def fitted(old: State) -> State:
            now = self._clock()
            given = model, interactions, user_ids, item_ids, old.options.id_column
            training = without_forgotten(Training.read(*given, old.forgotten), old)
            users = options.pop("users", old.profiles and old.profiles.table)
            changed = old.options.changed(options)
            state = refit(old, training, changed, trained_until, keep_settings, now)
            return with_profiles(state, training, users, now)

        return Recommender(self._live.retrained(fitted, self._clock), self._clock)

    # Saving and sharing

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Write a folder, atomically. Replacing a version that it hasn't read takes `overwrite`."""
        self._live.save(path, overwrite, self._clock())

    def refresh(self, *, discard_changes: bool = False, model: Any = None) -> bool:
        """Pick up the folder's newest version, if there is one, and redo unsaved changes on it.

        `model` is as for `load`: the new predict function, if another process saved a retrain.
        """
        return self._live.refresh(discard_changes, model, self._clock)

    @property
    def version(self) -> int:
        """The number of the folder's version that was last saved or read; 0 if there is none."""
        checkout = self._live.head.checkout
        return checkout.version if checkout else 0

    def item_vectors(
        self, ids: Iterable[Id] | None = None, *, where: Where | None = None
    ) -> Vectors:
        """Live items as vectors, whose products with `user_vectors` are scores less `history`."""
        state = self.state
        return item_vectors(state.scorer, state.users, ids, where, self._clock())

    def user_vectors(self, ids: Iterable[Id] | None = None) -> Vectors:
        """Users as vectors; by default, all that the base model has a row for."""
        state = self.state
        return user_vectors(state.scorer, state.users, ids)
