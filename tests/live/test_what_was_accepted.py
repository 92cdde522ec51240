"""Several writers share a folder, and each holds exactly what a plain list of calls says."""

import pickle
import random
from dataclasses import dataclass, field, replace

import pytest
from live import world
from live.world import START, Clock, is_interrupted, logged, record

from indirect_rec.errors import StorageError
from indirect_rec.serving import journal
from indirect_rec.storage.manifest import read_manifest

ITEMS = ["i0", "i1", "n0", "n1", "n2", 1003]
USERS = ["u0", "u1", "visitor"]
STEPS = 90


@dataclass(frozen=True)
class Contents:
    """Calls are (time, kind, item, detail), and no two have the same time."""

    calls: tuple = ()
    retrains: tuple = ()  # each one's trained_until

    def expected(self):
        """The title and the stock of each live item, the events, and the users with a row."""
        fields = {item: {"title": None, "stock": None} for item in ("i0", "i1")}
        live, events, trained = {"i0", "i1"}, [], {"u0", "u1"}
        for time, kind, item, detail in self.calls:
            if kind == "add":
                fields[item] = {"title": detail, "stock": None}
                live.add(item)
            elif kind in ("title", "stock"):
                fields[item][kind] = detail
            elif kind == "forget":
                events = [event for event in events if event[0] != detail]
                trained.discard(detail)
            elif kind == "remove":
                live.discard(item)
            elif time > max(self.retrains, default=0):
                events.append((detail, item, time - START))
        return {item: fields[item] for item in live}, sorted(events, key=str), trained


@dataclass
class Writer:
    rec: object
    holds: Contents = field(default_factory=Contents)
    read: Contents = field(default_factory=Contents)  # what the folder held at `version`
    version: int = 1


class Site:
    def __init__(self, folder, seed):
        self.folder, self.random, self.clock = folder, random.Random(seed), Clock()
        world.shop(clock=self.clock, strategy="nearest").save(folder)
        self.saved, self.version, self.outcomes = Contents(), 1, set()
        self.writers = [self.started() for _ in range(3)]

    def started(self):
        rec = world.opened(self.folder, clock=self.clock)
        return Writer(rec, self.saved, self.saved, self.version)

    def happens(self, job, moments):
        """Run the job, and interrupt it one time in three."""
        if self.random.random() < 2 / 3:
            return job()
        return is_interrupted(job, self.random.randrange(moments))

    def write(self, writer):
        self.clock.now += 1
        rec, now, item = writer.rec, self.clock.now, self.random.choice(ITEMS)
        exists = rec.has_item(item, departed=True)
        kinds = {"add": 2, "remove": 2, "observe": 5, "title": 1, "stock": 2, "forget": 1}
        (kind,) = self.random.choices(list(kinds), list(kinds.values())) if exists else ["add"]
        detail = self.random.choice(USERS) if kind in ("observe", "forget") else f"lions {now}"
        jobs = {
            "add": lambda: rec.add_items({item: record(0, title=detail, edited=True)}),
            "remove": lambda: rec.remove_items([item]),
            "observe": lambda: rec.observe([(detail, item, now - START)]),
            "title": lambda: rec.update_items({item: {"title": detail, "edited": True}}),
            "stock": lambda: rec.update_items({item: {"stock": detail}}),
            "forget": lambda: rec.forget_users([detail], on_unknown="skip"),
        }
        jobs[kind]()
        writer.holds = replace(writer.holds, calls=(*writer.holds.calls, (now, kind, item, detail)))

    def save(self, writer):
        if writer.version != self.version:
            with pytest.raises(StorageError, match="stale"):
                writer.rec.save(self.folder)
            self.outcomes.add("stale")
            return
        was_cut = self.happens(lambda: writer.rec.save(self.folder), 6000)
        has_landed = read_manifest(self.folder).version > self.version
        assert has_landed or was_cut
        self.outcomes.add("landed" if has_landed else "cut")
        if has_landed:
            self.saved, self.version = writer.holds, self.version + 1
            writer.read, writer.version = self.saved, self.version

    def save_cut_after_the_commit(self, writer):
        self.refresh(writer)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            world.interrupt_after_commit(patch)
            writer.rec.save(self.folder)
        self.saved, self.version = writer.holds, self.version + 1
        writer.read, writer.version = self.saved, self.version

    def refresh(self, writer):
        if writer.version == self.version:
            assert not writer.rec.refresh()
            return
        ours, theirs = writer.holds.retrains, self.saved.retrains
        has_retrained = ours != writer.read.retrains and ours != theirs
        if has_retrained and theirs != ours[: len(theirs)]:
            with pytest.raises(StorageError, match="Another retrain"):
                writer.rec.refresh()
            self.outcomes.add("rival retrains")
            return self.discard(writer)
        if self.random.random() < 1 / 3:
            is_interrupted(writer.rec.refresh, self.random.randrange(3000))
        writer.rec.refresh()
        # An unsaved event doesn't outlive the news that its user was forgotten.
        news = [call for call in self.saved.calls if call not in writer.holds.calls]
        gone = [("observe", user) for _, kind, _, user in news if kind == "forget"]
        unsaved = [call for call in writer.holds.calls if call not in self.saved.calls]
        if any(call[1::2] in gone for call in unsaved):
            self.outcomes.add("forgotten elsewhere")
        unsaved = [call for call in unsaved if call[1::2] not in gone]
        writer.holds = Contents((*self.saved.calls, *unsaved), ours if has_retrained else theirs)
        writer.read, writer.version = self.saved, self.version
        self.outcomes.add("retrain merged" if has_retrained else "merged")

    def refresh_and_save(self, writer):
        self.refresh(writer)
        self.save(writer)

    def discard(self, writer):
        writer.rec.refresh(discard_changes=True)
        writer.holds, writer.read, writer.version = self.saved, self.saved, self.version

    def retrain(self, writer):
        self.clock.now += 1
        until = max([self.clock.now - self.random.uniform(0, 8), *writer.holds.retrains]) + 1e-3

        def meanwhile():
            for _ in range(self.random.randrange(4)):
                self.random.choice([self.write, self.write, self.save])(writer)

        new = world.retrained(writer.rec, meanwhile, trained_until=until)
        if self.random.random() < 1 / 2 and writer.version == self.version:
            self.write(writer)  # from a thread that still holds the old recommender
            assert new.refresh()
        writer.rec = new
        writer.holds = replace(writer.holds, retrains=(*writer.holds.retrains, until))

    def restart(self, writer):
        self.writers[self.writers.index(writer)] = self.started()

    def clone(self, writer):
        """As in a fork, both copies then hold the unsaved changes."""
        rec = pickle.loads(pickle.dumps(writer.rec))
        rec._clock = self.clock
        self.writers[self.writers.index(writer) - 1] = replace(writer, rec=rec)

    def step(self):
        actions = {
            self.write: 12,
            self.save: 2,
            self.refresh: 2,
            self.refresh_and_save: 3,
            self.save_cut_after_the_commit: 1,
            self.retrain: 1.5,
            self.clone: 1,
            self.discard: 0.4,
            self.restart: 0.4,
        }
        (action,) = self.random.choices(list(actions), list(actions.values()))
        action(self.random.choice(self.writers))

    def check(self):
        for writer in self.writers:
            rec, (fields, events, trained) = writer.rec, writer.holds.expected()
            found = rec.get_items([item for item in ITEMS if rec.has_item(item)])
            assert fields == {
                item: {
                    "title": own["title"] if "edited" in own else None,
                    "stock": own.get("stock"),
                }
                for item, own in found.items()
            }
            assert {"u0", "u1"}.intersection(rec.schema.user_ids) == trained
            for user in USERS:
                assert rec.has_user(user) == (user in trained or any(e[0] == user for e in events))
            assert logged(rec) == events
            assert rec.version == writer.version


def test_every_writer_holds_each_accepted_call_once(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "CALLS_PER_MERGE", 3)
    outcomes = set()
    for seed in range(8):
        site = Site(tmp_path / str(seed), seed)
        for _ in range(STEPS):
            site.step()
            site.check()
        site.writers = [site.started()]
        site.check()
        outcomes |= site.outcomes
    assert outcomes == {
        "landed",
        "cut",
        "stale",
        "merged",
        "retrain merged",
        "rival retrains",
        "forgotten elsewhere",
    }
