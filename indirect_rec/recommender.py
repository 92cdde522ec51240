"""What users hold: ids in, ids out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from indirect_rec.arguments import OnUnknown, Ranking, check_on_unknown, flag, whole_number
from indirect_rec.arrays import Floats
from indirect_rec.base_model import BaseModel
from indirect_rec.data.ids import IdMap, id_array, one_id
from indirect_rec.inputs import (
    Clock,
    Events,
    Explore,
    Frame,
    Histories,
    History,
    Id,
    Item,
    Items,
    ItemSet,
    ItemSets,
    Path,
    Time,
    User,
    Where,
)
from indirect_rec.lists.audience import audience
from indirect_rec.lists.candidates import Candidates
from indirect_rec.lists.eligibility import (
    NO_KEYS,
    open_places,
    read_candidates,
    read_filter,
)
from indirect_rec.lists.explanation import Explanation, explain
from indirect_rec.lists.policies.contract import Policy
from indirect_rec.lists.policies.reading import read_policies
from indirect_rec.lists.query import ListQuery
from indirect_rec.lists.results import ManyRecommendations, Recommendations
from indirect_rec.lists.similar import similar_items
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.serving import edits, forgetting, writes
from indirect_rec.serving.interactions import held_interactions
from indirect_rec.serving.learned import WHOLE_LOG
from indirect_rec.serving.live import Head, Live
from indirect_rec.serving.schema import Schema
from indirect_rec.serving.state import State
from indirect_rec.serving.summary import Summary
from indirect_rec.serving.vectors import Vectors, item_vectors, user_vectors
from indirect_rec.users.batching import batch_of
from indirect_rec.users.interview import representative_items, representative_users
from indirect_rec.wrapping.other_users import with_users
from indirect_rec.wrapping.profiles import with_fresh_profiles, with_profiles
from indirect_rec.wrapping.rewrapping import refit, without_forgotten
from indirect_rec.wrapping.training import Training


def serving_from(state: State) -> Live:
    return Live(Head(with_fresh_profiles(state)), with_fresh_profiles)


class Recommender:
    """A base model with a live catalogue around it. Make one with `wrap` or `load`.

    Any number of threads may call any method. Each call sees one whole state, and a write is
    visible to every call that starts after it returns. A call that raises changes nothing, and
    any call raises `OptionError` for an argument that is out of range.

    In the methods' examples, `rec` is the recommender from the example of `wrap`.
    """

    def __init__(self, live: Live, clock: Clock) -> None:
        self._live, self._clock = live, clock

    def copy(self, *, clock: Clock | None = None) -> Recommender:
        """Make an independent recommender on the same state, at no cost in time or memory.

        Args:
            clock: The copy's clock; by default, this one's.

        Returns:
            A recommender that is tied to no folder. Changes to either don't reach the other.
        """
        return Recommender(serving_from(self.state), clock or self._clock)

    def with_users(
        self,
        user_ids: Iterable[Id],
        vectors: ArrayLike,
        *,
        interactions: Events | None = None,
        on_unknown: OnUnknown = "error",
    ) -> Recommender:
        """Make a copy that serves other users of the same factor model.

        Args:
            user_ids: The users whom the copy serves, in place of this one's.
            vectors: Their trained vectors, one row each. Zeros mark an untrained user.
            interactions: A table of their events, which count for them and make no trend.
            on_unknown: `"skip"` drops events on unknown items, and `"error"` refuses them.

        Returns:
            A recommender that is tied to no folder.

        Raises:
            ModelError: The model has no factors, or the vectors don't fit it.
        """
        check_on_unknown(on_unknown, "skip", "fallback")
        state = with_users(self.state, user_ids, vectors, interactions, on_unknown, self._clock())
        return Recommender(serving_from(state), self._clock)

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
        """Describe what the recommender holds, and what `wrap` chose and learned.

        Returns:
            Counts, the columns' kinds and weights, and the ranker's gain. Print it for a report.

        Examples:
            >>> rec.summary().columns["title"]
            'text'
        """
        return Summary.of(self.state, self._clock())

    # Scores

    def score(
        self,
        user: User,
        item: Item,
        *,
        history: History | None = None,
        on_unknown: OnUnknown = "error",
    ) -> float:
        """Say how much a user would like an item, on the base model's scale.

        By default, a known user's score for a known item is the base model's own.

        Args:
            user: An id, a profile, `Answers`, or None for an anonymous user.
            item: An id, or a record, which is not stored and scores as it would once added.
            history: Items that are added to the user's history for this call.
            on_unknown: `"fallback"` treats an unknown user as anonymous, and `"error"` refuses.

        Returns:
            The score. Higher is better.

        Raises:
            UnknownIdError: The user is unknown, or the item is unknown, removed or expired.
            ContentError: The record can't be read, or shares no column with the catalogue.

        Examples:
            >>> lions = {"title": "Lions at risk", "subcategory": "wildlife"}
            >>> before = rec.score("reader-001", lions)
            >>> rec.add_items({"lions": lions})
            >>> abs(rec.score("reader-001", "lions") - before) < 1e-6
            True
        """
        state = self.state
        check_on_unknown(on_unknown, "fallback")
        batch = batch_of(state.users, state.users.one(user, history, on_unknown))
        now = self._clock()
        return state.scorer.scores(
            batch, state.items.scoring(state.items.find(item, now), now), now
        ).item()

    def score_matrix(
        self,
        users: Iterable[User],
        items: Iterable[Item] | Frame,
        *,
        history: Histories | None = None,
        on_unknown: OnUnknown = "error",
    ) -> Floats:
        """Score every one of some items for every one of some users.

        Args:
            users: Users, each as for `score`.
            items: Ids, records, or a table of records.
            history: One history for everyone, a list with one for each user, or a dict by user.
            on_unknown: As for `score`.

        Returns:
            An array of float32, users by items, in the order asked.

        Raises:
            UnknownIdError: A user is unknown, or an item is unknown, removed or expired.
            ContentError: A record can't be read.

        Examples:
            >>> rec.score_matrix(["reader-001", "reader-002"], site.new_articles).shape
            (2, 40)
        """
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
        user: User,
        item: Item,
        *,
        history: History | None = None,
        ranking: Ranking | None = None,
        on_unknown: OnUnknown = "error",
    ) -> Explanation:
        """Break a score, and the rank score that orders a list, into their parts.

        Args:
            user: As for `score`.
            item: As for `score`.
            history: As for `score`.
            ranking: As for `recommend`. With `"score"`, the rank score is the score.
            on_unknown: As for `score`.

        Returns:
            Both numbers, the parts that add up to each, and the known items that a new item
                borrows from.

        Raises:
            UnknownIdError: The user is unknown, or the item is unknown, removed or expired.
            ContentError: The record can't be read.

        Examples:
            >>> why = rec.explain("reader-001", "article-400")
            >>> why.source, abs(sum(why.parts.values()) - why.score) < 1e-4
            ('content', True)
        """
        check_on_unknown(on_unknown, "fallback")
        query = self._query(1, None, None, False, (), ranking, on_unknown)
        users, items = query.directory.one(user, history, on_unknown), query.directory.items
        return explain(query.request(users, NO_KEYS, None), items.find(item, query.now))

    def confidence(self, item: Item) -> float:
        """Say how far an item's estimate can be trusted.

        Args:
            item: An id or a record. Missing content lowers the result, and events raise it.

        Returns:
            From 0, when nothing known resembles the item, to 1 for a known item.

        Raises:
            UnknownIdError: The item is unknown, removed or expired.
            ContentError: The record can't be read.
        """
        items, now = self.state.items, self._clock()
        return items.scoring(items.find(item, now), now).estimates.confidence.item()

    # Lists

    def recommend(
        self,
        user: User,
        n: int = 10,
        *,
        history: History | None = None,
        candidates: ItemSet | None = None,
        where: Where | None = None,
        exclude: ItemSet | None = None,
        exclude_seen: bool = True,
        max_per: Mapping[str, int] | None = None,
        diversity: float | None = None,
        boost: Sequence[tuple[Where, float]] | None = None,
        max_showings: int | None = None,
        new_share: float | None = None,
        explore: Explore | None = None,
        policies: Sequence[Policy] | None = None,
        ranking: Ranking | None = None,
        on_unknown: OnUnknown = "error",
    ) -> Recommendations:
        """List a user's best items, known and new together.

        Args:
            user: An id, a profile, `Answers`, or None for an anonymous user. With nothing known
                of the user, the list is what is popular, and its source is `fallback`.
            n: The length of the list. It is shorter only if fewer items are eligible.
            history: Items that are added to the user's history for this call.
            candidates: The only items that may be listed.
            where: A filter on the stored records, such as `{"price": {"lt": 20}}`.
            exclude: Items to leave out. Unknown ids are ignored.
            exclude_seen: Leave out the user's items in `interactions`, `observe` and `history`.
            max_per: The most entries that may share a value, by column, as in `{"brand": 2}`.
            diversity: From 0 to 1, the weight of being unlike the earlier entries.
            boost: Pairs of a filter and a strength, which is added for the items that pass.
            max_showings: Leave out items that the user was shown this often and didn't choose.
            new_share: The least share of the list that goes to new items, rounded up.
            explore: Gives the last slots to the new items that are most worth trying.
            policies: Your own changes to the list.
            ranking: `"auto"` orders by the ranker, and `"score"` by the score alone. The default
                is the choice made at `wrap`.
            on_unknown: `"skip"` drops an unknown user, and unknown ids in `history` and
                `candidates`. `"fallback"` treats an unknown user as anonymous. An id of the wrong
                type is always an error.

        Returns:
            The list, best first.

        Raises:
            UnknownIdError: The user, or an item in `history` or `candidates`, is unknown.
            OptionError: A rule is malformed. Or `exclude_seen` is set and nothing says what a
                trained user has seen, as `wrap` had no `interactions`.

        Examples:
            >>> len(rec.recommend("reader-001", 5, where={"category": "nature"}))
            5
            >>> rec.recommend(None, 3, history=["article-007"], new_share=1).sources
            ['content', 'content', 'content']
        """
        rules = max_showings, boost, diversity, policies, max_per, new_share, explore
        query = self._query(n, candidates, where, exclude_seen, rules, ranking, on_unknown)
        return query.for_one(query.directory.one(user, history, on_unknown), exclude)

    def recommend_many(
        self,
        users: Iterable[User],
        n: int = 10,
        *,
        history: Histories | None = None,
        candidates: ItemSets | None = None,
        where: Where | None = None,
        exclude: ItemSets | None = None,
        exclude_seen: bool = True,
        max_per: Mapping[str, int] | None = None,
        diversity: float | None = None,
        boost: Sequence[tuple[Where, float]] | None = None,
        max_showings: int | None = None,
        new_share: float | None = None,
        explore: Explore | None = None,
        policies: Sequence[Policy] | None = None,
        ranking: Ranking | None = None,
        on_unknown: OnUnknown = "error",
    ) -> ManyRecommendations:
        """List the best items for each of many users, faster than by single calls.

        The options that aren't described here, and the errors, are those of `recommend`.

        Args:
            users: Users, each as for `recommend`.
            n: The length of each list.
            history: One for everyone, a list with one for each user, or a dict by user. For a
                user whom the dict leaves out, the option is not given.
            candidates: Shared or per user, as `history` is.
            exclude: Shared or per user, as `history` is.

        Returns:
            One list for each user, equal to what `recommend` gives.

        Examples:
            >>> rec.recommend_many(["reader-001", "reader-002"], 3).to_frame().shape
            (6, 6)
        """
        rules = max_showings, boost, diversity, policies, max_per, new_share, explore
        query = self._query(n, None, where, exclude_seen, rules, ranking, on_unknown)
        return query.for_many(users, history, candidates, exclude, on_unknown)

    def _query(
        self,
        n: int,
        candidates: ItemSet | None,
        where: Where | None,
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
        item: Item,
        n: int = 10,
        *,
        user: User = None,
        candidates: ItemSet | None = None,
        where: Where | None = None,
        exclude: ItemSet | None = None,
        exclude_seen: bool = True,
        max_per: Mapping[str, int] | None = None,
        diversity: float | None = None,
        boost: Sequence[tuple[Where, float]] | None = None,
        max_showings: int | None = None,
        new_share: float | None = None,
        explore: Explore | None = None,
        policies: Sequence[Policy] | None = None,
        ranking: Ranking | None = None,
        on_unknown: OnUnknown = "error",
    ) -> Recommendations:
        """List the items most related to one, by content and by what users choose with it.

        The options that aren't described here are those of `recommend`.

        Args:
            item: An id or a record. One that is like no other gets the popular items.
            n: The length of the list, which never holds the item itself.
            user: Whoever is looking, for `exclude_seen`, `max_showings` and `explore`. It doesn't
                change the order.
            ranking: `"score"` goes by the cosine of the content alone.

        Returns:
            The list, most related first.

        Raises:
            UnknownIdError: The item or the user is unknown.
            ContentError: The record can't be read.

        Examples:
            >>> related = rec.similar_items({"title": "Lions at risk", "category": "nature"}, 3)
            >>> {record["subcategory"] for record in rec.get_items(related).values()}
            {'wildlife'}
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
        item: Item,
        n: int = 10,
        *,
        candidates: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
        exclude_seen: bool = True,
        on_unknown: OnUnknown = "error",
    ) -> Recommendations:
        """List the users who score an item highest, as the audience for a launch.

        Args:
            item: An id, or a record that need not be stored.
            n: The length of the list.
            candidates: The only users who may be listed. By default it is everyone who is known
                from training, from later events or from a profile.
            exclude: Users to leave out.
            exclude_seen: Leave out those who have seen the item.
            on_unknown: `"skip"` drops unknown candidates, and `"error"` refuses them.

        Returns:
            A list whose `ids` are users, best first.

        Raises:
            UnknownIdError: The item or a candidate is unknown.
            ContentError: The record can't be read.
        """
        state = self.state
        check_on_unknown(on_unknown, "skip")
        now, n = self._clock(), whole_number("n", n, 0)
        found, exclude_seen = state.items.find(item, now), flag("exclude_seen", exclude_seen)
        return audience(
            state.scorer, state.users, found, n, candidates, exclude, exclude_seen, on_unknown, now
        )

    def candidates(self, ids: Iterable[Id], *, on_unknown: OnUnknown = "error") -> Candidates:
        """Prepare a set of items once, to pass as `candidates=` on many requests.

        Args:
            ids: The items.
            on_unknown: `"skip"` accepts unknown ids, which count once they are added.

        Returns:
            A set that follows later edits, removals and expiry.

        Raises:
            UnknownIdError: An item is unknown.

        Examples:
            >>> shelf = rec.candidates(["article-400", "article-401"])
            >>> sorted(rec.recommend("reader-001", candidates=shelf))
            ['article-400', 'article-401']
        """
        check_on_unknown(on_unknown, "skip")
        return read_candidates(self.state.items, ids, on_unknown)

    def representative_items(
        self, n: int = 10, *, candidates: ItemSet | None = None, where: Where | None = None
    ) -> list[Any]:
        """Choose the known items whose answers say most about a new user.

        Args:
            n: The number of questions.
            candidates: The only items that may be asked about.
            where: A filter on the stored records.

        Returns:
            Item ids. Pass the replies as `Answers({...})` in place of a user.

        Raises:
            ModelError: The base model has no factors.
        """
        state = self.state
        chosen = read_filter(state.items, candidates, where, "error")
        keys = state.catalogue.keys(open_places(state.catalogue, self._clock(), chosen, NO_KEYS))
        return state.known.ids.ids[
            representative_items(state.known, whole_number("n", n, 0), keys)
        ].tolist()

    def representative_users(
        self, n: int = 10, *, candidates: Iterable[Id] | None = None
    ) -> list[Any]:
        """Choose the trained users whose reactions say most about a new item.

        Args:
            n: The number of users.
            candidates: The only users who may be chosen.

        Returns:
            User ids. Show the item to them first, and `observe` what they do.

        Raises:
            ModelError: The base model has no factors.
        """
        state = self.state
        rows = None if candidates is None else state.users.many(candidates).rows
        return state.users.ids.ids[
            representative_users(state.known, whole_number("n", n, 0), rows)
        ].tolist()

    # The live catalogue

    def has_item(self, id: Id, *, departed: bool = False) -> bool:
        """Say whether an item is in the catalogue, and so can be scored.

        Args:
            id: The item.
            departed: Count removed and expired items too.
        """
        catalogue = self.state.catalogue
        place = catalogue.place(one_id(id, "has_item"))
        return place >= 0 and (
            departed or bool(catalogue.is_live(np.array([place]), self._clock())[0])
        )

    def has_user(self, id: Id) -> bool:
        """Say whether a user has a row in the base model, a profile, or events from `observe`.

        Args:
            id: The user.
        """
        return self.state.users.has(one_id(id, "has_user"))

    def get_items(
        self, ids: Iterable[Id], *, on_unknown: OnUnknown = "error"
    ) -> dict[Any, dict[str, Any]]:
        """Look up stored records, those of removed and expired items included.

        Args:
            ids: The items.
            on_unknown: `"skip"` leaves unknown ids out, and `"error"` refuses them.

        Returns:
            Each item's record, by id.

        Raises:
            UnknownIdError: An item is unknown.
        """
        check_on_unknown(on_unknown, "skip")
        items = self.state.items
        places = items.places(id_array(ids, "ids"), on_unknown)
        table = items.catalogue.gather(places[places >= 0], lambda entries: entries.records)
        return dict(zip(table.ids.tolist(), table.records(), strict=True))

    def get_interactions(self) -> pd.DataFrame:
        """Return the training interactions and the clicks observed since, to train on again.

        Training interactions come as one row for each pair. Times are kept for each user's
        latest 100 likes, and older ones take the earliest of those. Forgotten users are left out.

        Returns:
            `user_id`, `item_id` and `weight`, and `timestamp` if the ranker goes by times.

        Raises:
            OptionError: The recommender was wrapped without interactions.

        Examples:
            >>> len(rec.get_interactions()) == len(site.clicks)
            True
        """
        return held_interactions(self.state)

    def add_items(self, items: Items, *, id_column: str | None = None) -> None:
        """Add items, which count in the very next call.

        Adding an id again replaces its whole record, and brings back a removed item. A known item
        keeps the base model's score whatever its record says.

        Args:
            items: The items. An `expires_at` column retires them on time, and `published_at`
                dates them.
            id_column: The column that holds the ids, if it isn't the one given to `wrap`.

        Raises:
            IdError: Ids are missing, malformed or repeated.
            ContentError: A record can't be read, or shares no column with the catalogue.

        Examples:
            >>> rec.add_items({"lions": {"title": "Lions at risk", "subcategory": "wildlife"}})
            >>> rec.has_item("lions")
            True
        """
        with self._live.lock:
            records, now = writes.read_new_items(self.state, items, id_column), self._clock()
            writes.check_times(self.state, records, now)
            self._live.commit(writes.add(self.state, records, now), now, records=records)

    def update_items(
        self, items: Items, *, id_column: str | None = None, on_unknown: OnUnknown = "error"
    ) -> None:
        """Change some fields of stored items, and keep the rest.

        Args:
            items: The fields to change. In a record, None clears a field. An empty cell of a
                table changes nothing.
            id_column: The column that holds the ids, if it isn't the one given to `wrap`.
            on_unknown: `"skip"` passes over unknown items, and `"error"` refuses them.

        Raises:
            UnknownIdError: An item is unknown.
            ContentError: A field can't be read.

        Examples:
            >>> rec.update_items({"article-007": {"category": "archive"}})
            >>> rec.recommend(None, where={"category": "archive"}).ids
            ['article-007']
        """
        check_on_unknown(on_unknown, "skip")
        with self._live.lock:
            now = self._clock()
            read = edits.read_edits(self.state, items, id_column, on_unknown, now)
            self._live.commit(edits.update(self.state, read, now), now, edits=read)

    def remove_items(self, ids: Iterable[Id], *, on_unknown: OnUnknown = "error") -> None:
        """Stop listing and scoring items. They still count in histories, and inform new items.

        Args:
            ids: The items.
            on_unknown: `"skip"` passes over unknown items, and `"error"` refuses them.

        Raises:
            UnknownIdError: An item is unknown.
        """
        check_on_unknown(on_unknown, "skip")
        checked = id_array(ids, "ids")
        with self._live.lock:
            state = writes.remove(self.state, checked, on_unknown)
            if on_unknown == "skip":
                checked = checked[state.catalogue.places(checked) >= 0]
            self._live.commit(state, self._clock(), removals=checked)

    def observe(self, events: Events, *, on_unknown: OnUnknown = "error") -> writes.Observed:
        """Take in events since training. They count in the very next list.

        An event marks its item as seen, joins its user's history, counts towards trends and moves
        a new item's estimate. Repeats of a pair add up; of ratings, the latest counts.

        Args:
            events: Pairs of user and item, or a table or records with `user_id`, `item_id`, and
                optionally `weight`, `timestamp` (by default now) and `kind` (`"click"`, or
                `"shown"` for an impression without a click). The users may be new.
            on_unknown: `"skip"` drops events on unknown items, and `"error"` refuses the batch.

        Returns:
            Counts of what was taken and skipped.

        Raises:
            UnknownIdError: An item is unknown.
            EventError: An event can't be read.

        Examples:
            >>> rec.observe([("visitor", "article-400"), ("visitor", "typo")], on_unknown="skip")
            Observed(taken=1, skipped=1, new_users=1, items_updated=1)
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
        """Erase users' ids, vectors, profiles and events; from the folder, at the next `save`.

        A `rewrap` doesn't bring them back. Their influence on the base model's item vectors stays
        until you retrain it without their data.

        Args:
            ids: The users. Each call copies the user tables, so pass many at once.
            on_unknown: `"skip"` accepts ids that were never known, and `"error"` refuses them.

        Raises:
            UnknownIdError: A user was never known.

        Examples:
            >>> rec.forget_users(["reader-001"])
            >>> rec.has_user("reader-001")
            False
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
        model: object,
        *,
        interactions: Events | None = None,
        user_ids: Iterable[Id] | None = None,
        item_ids: Iterable[Id] | None = None,
        trained_until: Time | None = None,
        keep_settings: bool = False,
        **options: Any,
    ) -> Recommender:
        """Wrap a retrained model around this recommender's catalogue, which keeps serving.

        Events that the new model hasn't learned carry over, and none counts twice. Writes that
        arrive meanwhile reach both recommenders.

        Args:
            model: The retrained base model.
            interactions: Its training data. This is never inherited.
            user_ids: Its users in row order. These are never inherited.
            item_ids: Its items in row order. These are never inherited.
            trained_until: The time up to which the model has learned the observed events. Without
                it, that is inferred from `interactions`.
            keep_settings: Skip the tuning, and keep the ranker's network.
            **options: Options of `wrap`. Those that aren't given carry over.

        Returns:
            A new recommender, which can be saved to the same folder.

        Raises:
            IndirectRecError: For the same causes as `wrap`.

        Examples:
            >>> als = site.train_als()
            >>> retrained = rec.rewrap(als, interactions=site.clicks, keep_settings=True, **ids)
            >>> retrained.has_item("article-400")
            True
        """
        learns_log = trained_until is WHOLE_LOG

        def fitted(old: State) -> State:
            now = self._clock()
            given = model, interactions, user_ids, item_ids, old.options.id_column
            training = without_forgotten(Training.read(*given, old.forgotten), old)
            users = options.pop("users", old.profiles and old.profiles.table)
            changed = old.options.changed(options)
            until = None if learns_log else trained_until
            state = refit(old, training, changed, until, keep_settings, now)
            return with_profiles(state, training, users, now)

        return Recommender(self._live.retrained(fitted, self._clock, learns_log), self._clock)

    # Saving and sharing

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Write to a folder, atomically, what changed since the last save or load.

        Args:
            path: The folder, which is made if it is missing.
            overwrite: Discard a version in the folder that this recommender hasn't read.

        Raises:
            StorageError: The folder has a newer version, so that `refresh` must come first; or
                another save is under way; or the folder holds something else or can't be written.
        """
        self._live.save(path, overwrite, self._clock())

    def refresh(self, *, discard_changes: bool = False, model: object = None) -> bool:
        """Pick up the folder's newest version, and redo unsaved changes on top of it.

        It also takes in the writes that a service has acknowledged since that version. With
        nothing new it reads very little, so it can run before every request.

        Args:
            discard_changes: Drop this recommender's unsaved changes.
            model: The new predict function, if another process has saved a retrain of one.

        Returns:
            Whether there was anything to pick up.

        Raises:
            StorageError: There is no folder, or it can't be read, or it holds a retrain that
                conflicts with an unsaved one. The old state keeps serving.

        Examples:
            >>> rec.save("model")
            >>> worker = load("model")
            >>> rec.remove_items(["article-007"])
            >>> rec.save("model")
            >>> worker.refresh(), worker.has_item("article-007")
            (True, False)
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
        """Export items as vectors, for a vector store.

        Their products with `user_vectors` are the scores, less the `history` part and any terms.

        Args:
            ids: The items; by default, all that are live.
            where: A filter on the stored records.

        Returns:
            The ids, and one row for each.

        Raises:
            ModelError: The base model has no factors.
            UnknownIdError: An item is unknown, removed or expired.
        """
        state = self.state
        return item_vectors(state.scorer, state.users, ids, where, self._clock())

    def user_vectors(self, ids: Iterable[Id] | None = None) -> Vectors:
        """Export users as vectors, to multiply with `item_vectors`.

        Args:
            ids: The users; by default, all for whom the base model has a row.

        Returns:
            The ids, and one row for each.

        Raises:
            ModelError: The base model has no factors.
            UnknownIdError: A user is unknown.
        """
        state = self.state
        return user_vectors(state.scorer, state.users, ids)
