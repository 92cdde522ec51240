"""A stand-in for an implicit model, so that code written for one can serve new items too."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from indirect_rec.arguments import Ranking, checked_ranking, whole_number
from indirect_rec.arrays import Floats, Id, Rows, Sparse
from indirect_rec.data.ids import IdMap, id_array, ordered_ids
from indirect_rec.errors import EventError, IdError, OptionError, UnknownIdError, examples, quoted
from indirect_rec.lists.candidates import Candidates
from indirect_rec.recommender import Recommender

PADDING_ID, PADDING_SCORE = -1, np.finfo(np.float32).min
LARGEST_NUMBER = np.iinfo(np.int32).max


class ImplicitStandIn:
    """implicit's `recommend` and `similar_items`, on a recommender's live catalogue.

    As in implicit, users and items go by number. A user's number is its row in the base model.

    Args:
        rec: The recommender to serve from.
        item_ids: The items in the order of their numbers, starting with the model's rows. Items
            outside the list are not served. Without it, an item's number is its id.
        ranking: `"score"` follows the score, as implicit does, and `"auto"` uses the ranker.

    Raises:
        IdError: The numbers don't start with the model's rows.

    Examples:
        >>> model = ImplicitStandIn(rec, [*site.item_ids, *site.new_articles["item_id"]])
        >>> numbers, scores = model.recommend(0, site.matrix[0], N=5)
        >>> numbers.shape
        (5,)
    """

    def __init__(
        self, rec: Recommender, item_ids: Iterable[Id] | None = None, *, ranking: Ranking = "score"
    ) -> None:
        self.rec, self._ranking = rec, checked_ranking(ranking)
        self._items = None if item_ids is None else IdMap(ordered_ids(item_ids, "item_ids"))
        self._served = None if self._items is None else Candidates(self._items.ids)
        in_rows = rec.schema.item_ids.tolist()
        numbered = [*range(len(in_rows))] if self._items is None else self._items.ids.tolist()
        if numbered[: len(in_rows)] != in_rows:
            raise IdError(
                "implicit knows items by number, and the model's rows have the ids "
                f"{examples(in_rows)}. Pass item_ids=[*those_ids, *new_ids], in row order."
            )

    def recommend(
        self,
        userid: ArrayLike,
        user_items: Sparse | None,
        N: int = 10,
        filter_already_liked_items: bool = True,
        filter_items: ArrayLike | None = None,
        recalculate_user: bool = False,
        items: ArrayLike | None = None,
    ) -> tuple[Rows, Floats]:
        """List the best items for one user or for several.

        Args:
            userid: A user's number, or an array of them.
            user_items: A sparse matrix of liked items, with one row for each user asked for.
            N: The length of a list.
            filter_already_liked_items: Leave out the items in `user_items`.
            filter_items: Numbers of items to leave out.
            recalculate_user: Solve the user from `user_items`, which may hold new items.
            items: Numbers of the only items that may be listed.

        Returns:
            Item numbers and scores. One list may be short; a batch is padded with -1.
        """
        numbers = _numbers(userid, "userid")
        filtered = self._item_ids(filter_items, "filter_items")
        users, histories, exclude = [None] * len(numbers), None, filtered
        if filter_already_liked_items or recalculate_user:
            liked = self._liked(user_items, len(numbers))
            if filter_already_liked_items:
                exclude = [[*history, *filtered] for history in liked]
            if recalculate_user:
                histories = [self._in_catalogue(history) for history in liked]
        if not recalculate_user:
            users = _look_up(IdMap(self.rec.schema.user_ids), numbers, "userid").tolist()
        lists = self.rec.recommend_many(
            users,
            whole_number("N", N, 0),
            history=histories,
            candidates=self._candidates(items),
            exclude=exclude,
            exclude_seen=False,
            ranking=self._ranking,
        )
        return self._as_arrays([(each.ids, each.scores) for each in lists], N, userid)

    def similar_items(
        self,
        itemid: ArrayLike,
        N: int = 10,
        recalculate_item: bool = False,
        item_users: Sparse | None = None,
        filter_items: ArrayLike | None = None,
        items: ArrayLike | None = None,
    ) -> tuple[Rows, Floats]:
        """List the items most like one item or several. As in implicit, each heads its own list.

        Args:
            itemid: An item's number, or an array of them.
            N: The length of a list.
            recalculate_item: Must be false. Give an item's events to `Recommender.observe`.
            item_users: Not used.
            filter_items: Numbers of items to leave out.
            items: Numbers of the only items that may be listed.

        Returns:
            Item numbers and scores, as for `recommend`.
        """
        if recalculate_item:
            raise OptionError("recalculate_item is not supported. Give the events to observe().")
        filtered, candidates = self._item_ids(filter_items, "filter_items"), self._candidates(items)
        n, lists = whole_number("N", N, 0), []
        for item in self._item_ids(itemid, "itemid"):
            others = self.rec.similar_items(
                item, n, candidates=candidates, exclude=filtered, ranking=self._ranking
            )
            ids, scores = others.ids, others.scores.tolist()
            if item not in filtered and (candidates is None or candidates.ids.row(item) >= 0):
                ids, scores = [item, *ids], [1.0, *scores]
            lists.append((ids[:n], scores[:n]))
        return self._as_arrays(lists, n, itemid)

    def _item_ids(self, values: Any, name: str) -> list[Id]:
        numbers = _numbers([] if values is None else values, name)
        return (numbers if self._items is None else _look_up(self._items, numbers, name)).tolist()

    def _liked(self, user_items: Any, n_users: int) -> list[dict[Id, float]]:
        if not sp.issparse(user_items) or user_items.shape[:-1] != (n_users,):
            raise EventError(
                f"user_items is {quoted(user_items)}. Pass a sparse matrix with one row for each "
                f"of the {n_users} users asked for, such as matrix[userid]."
            )
        matrix = sp.csr_matrix(user_items)
        ids, weights = self._item_ids(matrix.indices, "user_items"), matrix.data.tolist()
        spans = map(slice, matrix.indptr[:-1], matrix.indptr[1:])
        return [dict(zip(ids[span], weights[span], strict=True)) for span in spans]

    def _in_catalogue(self, history: dict[Id, float]) -> dict[Id, float]:
        return {i: weight for i, weight in history.items() if self.rec.has_item(i, departed=True)}

    def _candidates(self, items: Any) -> Candidates | None:
        if items is None:
            return self._served
        return self.rec.candidates(self._item_ids(items, "items"))

    def _as_arrays(
        self, lists: Sequence[tuple[list[Id], Any]], n: int, asked: Any
    ) -> tuple[Rows, Floats]:
        """One list as it is, or a batch padded as implicit pads its item-item models' lists."""
        is_single = np.ndim(asked) == 0
        shape = len(lists), len(lists[0][0]) if is_single else n
        numbers, scores = np.full(shape, PADDING_ID, np.int32), np.full(shape, PADDING_SCORE)
        for row, (ids, own_scores) in enumerate(lists):
            numbers[row, : len(ids)], scores[row, : len(ids)] = self._item_numbers(ids), own_scores
        return (numbers[0], scores[0]) if is_single else (numbers, scores)

    def _item_numbers(self, ids: list[Id]) -> Sequence[int] | Rows:
        if self._items is not None:
            return self._items.rows(id_array(ids, "ids"))
        if unfit := [id_ for id_ in ids if type(id_) is not int or not 0 <= id_ <= LARGEST_NUMBER]:
            raise IdError(
                f"implicit's item numbers are int32, which can't hold {examples(unfit)}. "
                "Number the items with ImplicitStandIn(rec, item_ids=[...])."
            )
        return ids


def _numbers(values: Any, name: str) -> Rows:
    numbers = np.ravel(values)
    if len(numbers) and (numbers.dtype.kind not in "iu" or numbers.min() < 0):
        raise IdError(f"{name} is {quoted(values)}. As in implicit, pass row numbers, from 0 up.")
    return numbers.astype(np.int64)


def _look_up(ids: IdMap, numbers: Rows, name: str) -> NDArray[Any]:
    if len(numbers) and numbers.max() >= len(ids):
        raise UnknownIdError(
            f"{name} holds {numbers.max()}, but the numbers end at {len(ids) - 1}. A new user "
            "takes recalculate_user=True, and a new item a place in item_ids."
        )
    return ids.ids[numbers]
