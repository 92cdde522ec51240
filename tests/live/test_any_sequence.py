"""However a catalogue came about, it answers as if it had been given everything at once."""

import pickle
import tempfile
from unittest.mock import patch

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from live import world
from live.world import Clock, assert_same_list, every_list, record

from indirect_rec import IndirectRecError
from indirect_rec.numerics import tiers
from indirect_rec.terms.freshness import Freshness

KNOWN = ["i0", "i1", "i7"]
NEW = ["n0", "n1", "n2", 1003, 1004, ("shop", 5)]
USERS = ["u0", "u1", "u2", "visitor", 99]

item_ids = st.sampled_from(NEW + KNOWN)
contents = st.integers(0, 11).map(record) | st.sampled_from(
    [{"title": ""}, {"title": "lions bread"}]
)
events = st.tuples(st.sampled_from(USERS), item_ids, st.sampled_from([1.0, 3.0, -1.0]))


class LiveCatalogue(RuleBasedStateMachine):
    def __init__(self, kind, options):
        super().__init__()
        self.kind, self.options, self.clock = kind, options, Clock()
        self.folder = tempfile.TemporaryDirectory()
        self.rec = self.fresh()
        self.reader = world.reloaded(self.rec, self.folder.name, kind, self.clock)
        self.prepared = self.rec.candidates(NEW + KNOWN, on_unknown="skip")
        self.records, self.removed, self.events, self.showings = {}, set(), [], []

    def teardown(self):
        self.folder.cleanup()

    def fresh(self):
        return world.shop(self.kind, self.clock, **self.options)

    def was_added(self, id_):
        return id_ in self.records or id_ in world.ITEMS

    def is_live(self, id_):
        expires_at = self.records.get(id_, {}).get("expires_at", float("inf"))
        return self.was_added(id_) and id_ not in self.removed and expires_at > self.clock.now

    @rule(
        items=st.dictionaries(item_ids, contents, min_size=1), life=st.sampled_from([0, 0, 5, 15])
    )
    def add_or_edit(self, items, life):
        times = {Freshness.column: self.clock.now}
        times |= {"expires_at": self.clock.now + life} if life else {}
        items = {id_: content | times for id_, content in items.items()}
        self.rec.add_items(items)
        self.records |= items
        self.removed -= items.keys()

    @initialize()
    def start_with_a_few_new_items(self):
        self.add_or_edit({id_: record(number) for number, id_ in enumerate(NEW[:4])}, life=0)

    @rule(ids=st.lists(item_ids, min_size=1, max_size=3))
    def remove(self, ids):
        self.rec.remove_items(ids, on_unknown="skip")
        self.removed |= set(filter(self.was_added, ids))

    @rule(batch=st.lists(events, min_size=1, max_size=6), age=st.sampled_from([0, 7]))
    def observe(self, batch, age):
        batch = [(*event, self.clock.now - age) for event in batch]
        taken = [event for event in batch if self.was_added(event[1])]
        counts = self.rec.observe(batch, on_unknown="skip")
        assert (counts.taken, counts.skipped) == (len(taken), len(batch) - len(taken))
        self.events += taken

    @rule(user=st.sampled_from(USERS), id_=item_ids)
    def show_without_a_click(self, user, id_):
        showing = {"user_id": user, "item_id": id_, "kind": "shown"}
        self.showings += [showing] * self.rec.observe(showing, on_unknown="skip").taken

    @rule(id_=item_ids)
    def fail_halfway(self, id_):
        with pytest.raises(IndirectRecError):
            self.rec.add_items({id_: record(3), "bad": record(4, expires_at="soon")})
        with pytest.raises(IndirectRecError):
            self.rec.remove_items([id_, "absent"])
        with pytest.raises(IndirectRecError):
            self.rec.observe([("u0", id_), ("u0", "absent")])

    @rule()
    def wait(self):
        self.clock.now += 10

    @rule(restart=st.booleans())
    def save(self, restart):
        self.rec.save(self.folder.name)
        if restart:
            self.rec = world.opened(self.folder.name, self.kind, self.clock)
        assert self.reader.refresh() and self.reader.version == self.rec.version
        self.assert_as_if_given_at_once(self.reader)

    @rule()
    def go_through_a_pickle(self):
        self.rec, self.reader, self.prepared, self.clock = pickle.loads(
            pickle.dumps((self.rec, self.reader, self.prepared, self.clock))
        )

    @invariant()
    def answers_as_if_given_at_once(self):
        self.assert_as_if_given_at_once(self.rec)

    def assert_as_if_given_at_once(self, rec):
        # A departed item matters only through its events, or if it is a known one.
        met = {event[1] for event in self.events} | {each["item_id"] for each in self.showings}
        needed = {
            id_: content
            for id_, content in self.records.items()
            if self.is_live(id_) or id_ in met or id_ in KNOWN
        }
        expected = self.fresh()
        expected.add_items(needed)
        expected.observe(self.events)
        expected.observe(self.showings)
        expected.remove_items(self.removed, on_unknown="skip")

        live = set(filter(self.is_live, NEW + world.ITEMS))
        assert set(filter(rec.has_item, NEW + KNOWN)) == live & {*NEW, *KNOWN}
        assert set(rec.recommend("u0", 500, exclude_seen=False, candidates=self.prepared)) == (
            live & {*NEW, *KNOWN}
        )
        for found, wanted in zip(
            every_list(rec).values(), every_list(expected).values(), strict=True
        ):
            assert set(found) <= live
            assert_same_list(found, wanted)
        lists = [each.recommend_many(USERS, 500, on_unknown="fallback") for each in (rec, expected)]
        for user, found, wanted in zip(USERS, *lists, strict=True):
            assert_same_list(found, wanted)
            assert set(found).isdisjoint(event[1] for event in self.events if event[0] == user)
        for id_ in [id_ for id_ in NEW if id_ in live][:1]:
            assert_same_list(rec.recommend_users(id_, 500), expected.recommend_users(id_, 500))
            assert_same_list(rec.similar_items(id_, 500), expected.similar_items(id_, 500))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("factors", {}),
        ("factors", {"warm_tail": 13, "freshness": Freshness(half_life_days=1e-4, strength=1)}),
        ("predictor", {}),
        ("item-item", {}),
    ],
)
def test_any_sequence_of_changes_equals_all_at_once(kind, options):
    # With so few items, the usual growth factor would merge every write into one segment.
    with patch.object(tiers, "GROWTH", 1):
        run_state_machine_as_test(
            lambda: LiveCatalogue(kind, options),
            settings=settings(max_examples=6, stateful_step_count=20),
        )
