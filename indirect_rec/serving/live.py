"""The one mutable thing: which state is current, and how it stands against a saved folder."""

from __future__ import annotations

import os
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakSet, ref

from indirect_rec import storage
from indirect_rec.data.forgotten import Forgotten
from indirect_rec.errors import StorageError
from indirect_rec.lists.roster import keep_up
from indirect_rec.serving import durable, writes
from indirect_rec.serving.fingerprint import Fingerprint, as_state, for_saving, for_serving
from indirect_rec.serving.forgetting import forget
from indirect_rec.serving.handover import Handover
from indirect_rec.serving.journal import (
    Changes,
    Journal,
    extended,
    missing_from,
    replayed,
    without_users,
)
from indirect_rec.serving.lineage import Lineage
from indirect_rec.serving.state import State


class Head(NamedTuple):
    """Replaced in one step, so that neither an interrupt nor a fork can split it."""

    state: State
    checkout: storage.Checkout | None = None
    unsaved: Journal = ()  # kept only if there is a folder, for `refresh` to apply again
    handover: Handover | None = None  # likewise, a retrain that is not saved yet


@dataclass(eq=False)
class _Inbox:
    """Writes that reached a recommender after `rewrap` began, for the one that succeeds it."""

    sender: ref[Live]
    taken: Lineage  # set by the successor
    forgotten: Forgotten  # as far as the predecessor knows
    changes: Journal = ()  # set by the predecessor


class Live:
    """Readers take `state` without a lock. Writers hold `lock` and end by swapping the head.

    `refit` fits again whatever forgetting has left stale in a state.
    """

    patience = float("inf")  # as for `Tail.applied`

    def __init__(self, head: Head, refit: Callable[[State], State]) -> None:
        self.head, self._refit = head, refit
        self._attempt: Head | None = None  # as it would be after a save that may have been cut off
        self._usual: storage.Checkout | None = None  # while the last save was a backup
        self._inbox: _Inbox | None = None
        self._successors: tuple[ref[_Inbox], ...] = ()
        self._become_a_new_writer()
        self._n_reads = 0
        _EVERY_LIVE.add(self)

    @classmethod
    def of_folder(
        cls, path: str | os.PathLike[str], model: Any, refit: Callable[[State], State]
    ) -> Live:
        """The folder's newest version, with the writes in its journal file."""
        saved, checkout, tail = _read(path, None)
        live = cls(Head(refit(for_serving(saved, model)), checkout), refit)
        live._take_tail(tail)
        return live

    def __reduce__(self) -> tuple[Any, ...]:
        return Live, (self.head, self._refit)

    def _become_a_new_writer(self) -> None:
        self.lock, self._writer, self._calls = threading.RLock(), secrets.randbits(62), 0

    def commit(self, state: State, now: float, **accepted: Any) -> None:
        """Swap in a newly made state. `accepted` says what changed, as for `Changes.of_call`."""
        if changes := Changes.of_call(self._writer, self._calls + 1, now, **accepted):
            self._calls += 1
            state.lineage = state.lineage.including(self._writer, self._calls)  # None holds it yet.
            self._advance(writes.swept(state, now), (changes,))
            if len(changes.forgotten_calls) and self._inbox and not self._inbox.sender():
                self._take_inbox(now)
                self._inbox.changes = ()  # These may name the users, and no one else clears them.

    def _advance(self, state: State, journal: Journal) -> None:
        _, checkout, unsaved, handover = self.head
        for changes in journal if checkout or handover or self._attempt else ():
            unsaved = extended(unsaved, changes, state.catalogue)
        head = Head(self._finished(state), checkout, unsaved, handover)
        self.head = self._cleared(head) if _forgets(journal) else head
        for inbox in self._inboxes():
            waiting = _beyond(inbox.taken, inbox.changes)
            for changes in journal:
                waiting = extended(waiting, changes, state.catalogue)
            inbox.changes, inbox.forgotten = waiting, state.forgotten

    def _finished(self, state: State) -> State:
        state.log.index_long_runs()
        state = self._refit(state)
        keep_up(self.head.state.users, state.users)
        return state

    def _cleared(self, head: Head) -> Head:
        """Let go of the earlier states that still hold forgotten users.

        Without the saved objects, the next save writes every file anew, and so removes the old.
        """
        state, checkout, unsaved, handover = head
        if handover and len(lacking := state.forgotten.beyond(handover.fitted.forgotten)):
            handover = replace(handover, fitted=self._refit(forget(handover.fitted, lacking)))
        if checkout and _forgets(unsaved):
            checkout = checkout.after(checkout)
        return Head(state, checkout, unsaved, handover)

    def _inboxes(self) -> list[_Inbox]:
        return [inbox for each in self._successors if (inbox := each())]

    # Retraining

    def retrained(
        self, refit: Callable[[State], State], clock: Callable[[], float], learns_log: bool
    ) -> Live:
        """A successor on another model. This one takes writes meanwhile, and passes them on."""
        with self.lock:
            self._settle()
            (old, checkout, unsaved, earlier), n_reads = self.head, self._n_reads
            inbox = _Inbox(ref(self), old.lineage, old.forgotten)
            self._successors = tuple(map(ref, [*self._inboxes(), inbox]))
        replaces = (*(earlier.replaces if earlier else ()), old.lineage.token)
        handover = Handover.of(refit(old), old, replaces, learns_log)
        state = self._finished(handover.from_same_records(old, clock()))
        unsaved = tuple(each.unlearned(old, state) for each in missing_from(Lineage(), unsaved))
        new = Live(Head(state, checkout, unsaved, handover), self._refit)
        new._inbox = inbox
        new._take_inbox(clock())  # Most of it, before writers have to wait.
        with self.lock:
            new._take_inbox(clock())
            if self._n_reads == n_reads:  # Then any save meanwhile held nothing that it lacks.
                checkout, new._usual = self.head.checkout, self._usual
        head = new.head._replace(checkout=checkout) if checkout else Head(new.head.state)
        new.head = self._cleared(head)
        return new

    def _has_inbox_changes(self) -> bool:
        inbox = self._inbox
        return inbox is not None and bool(_beyond(self.head.state.lineage, inbox.changes))

    def _take_inbox(self, now: float) -> bool:
        state, inbox = self.head.state, self._inbox
        if inbox is None:
            return False
        unheard_of = state.forgotten.beyond(inbox.forgotten)
        if not (journal := without_users(missing_from(state.lineage, inbox.changes), unheard_of)):
            return False
        self._advance(replayed(journal, state, state.catalogue, now), journal)
        inbox.taken = self.head.state.lineage
        return True

    # The folder

    def save(self, path: str | os.PathLike[str], overwrite: bool, now: float) -> None:
        with self.lock:
            self._settle()
            is_backup = self._turn_to(path)
            if not is_backup:
                self._take_inbox(now)
            tail = None if is_backup else self._tail()
            if tail is not None:
                self._take_tail(tail)
            head = self._cleared(self.head)
            if overwrite and tail is None:
                lineage = durable.past_the_journal(storage.absolute(path), head.state.lineage)
                if lineage is not head.state.lineage:
                    head = head._replace(state=replace(head.state, lineage=lineage))

            def about_to_commit(saved: storage.Checkout) -> None:
                # After a backup, the usual folder still lacks the unsaved changes.
                self._attempt = (
                    head._replace(checkout=saved) if is_backup else Head(head.state, saved)
                )

            try:
                storage.write(
                    path,
                    for_saving(head.state),
                    head.checkout,
                    overwrite=overwrite,
                    may_replace_unseen=False,
                    about_to_commit=about_to_commit,
                )
                assert self._attempt is not None
                self.head, self._attempt = self._attempt, None
            finally:
                self._settle()
            durable.trim(storage.absolute(path), head.state.lineage)

    def _turn_to(self, path: str | os.PathLike[str]) -> bool:
        """Prepare for a save to this folder, and say whether it is a backup.

        It is one if it isn't the usual folder. Two saves running make a folder the usual one.
        """
        checkout, usual = self.head.checkout, self._usual
        if checkout is None:
            self._inbox = None
            return False
        if usual and storage.is_folder_of(usual, path):
            # From here `refresh` reads that folder again, as it must if this save is refused.
            if not storage.is_folder_of(checkout, path):
                self.head = self.head._replace(checkout=usual.after(checkout))
        elif not storage.is_folder_of(checkout, path):
            self._usual = usual or checkout.after(checkout)
            return True
        elif usual:
            self._inbox = None
        self._usual = None
        return False

    def _settle(self) -> None:
        """Find out whether a save that was cut off took effect."""
        if (attempt := self._attempt) and attempt.checkout and storage.is_current(attempt.checkout):
            # The journal may have grown since. Whatever the folder holds of it is never replayed.
            self.head = self.head._replace(checkout=attempt.checkout, handover=attempt.handover)
        self._attempt = None

    def refresh(self, discard_changes: bool, model: Any, clock: Callable[[], float]) -> bool:
        if not (self._attempt or self._has_inbox_changes() or self._lags(discard_changes)):
            return False
        with self.lock:
            self._settle()
            before = self.head
            if before.checkout:
                if self._must_read(discard_changes) or (tail := self._tail()) is None:
                    self._n_reads, self._usual = self._n_reads + 1, None
                    self.head = self._latest(discard_changes, model, clock())
                    self._pass_on_forgetting()
                else:
                    self._take_tail(tail)
            has_read = self.head is not before
            if not discard_changes:
                return self._take_inbox(clock()) or has_read
            self._inbox = None
            return has_read

    def _pass_on_forgetting(self) -> None:
        for inbox in self._inboxes():
            forgotten = self.head.state.forgotten
            waiting = without_users(inbox.changes, forgotten.beyond(inbox.forgotten))
            inbox.changes, inbox.forgotten = waiting, forgotten

    def _lags(self, discard_changes: bool) -> bool:
        state, checkout, _, _ = self.head
        # The journal comes first, as a save may empty it between the two looks.
        has_tail = checkout is not None and durable.has_tail(checkout.path, state.lineage)
        return has_tail or self._must_read(discard_changes)

    def _must_read(self, discard_changes: bool) -> bool:
        _, checkout, unsaved, handover = self.head
        if checkout is None:
            if self._inbox is None:
                raise StorageError(
                    "There is no folder to refresh from. Use save() or load() first."
                )
            return False
        return (discard_changes and bool(unsaved or handover)) or not storage.is_current(checkout)

    def _latest(self, discard_changes: bool, model: Any, now: float) -> Head:
        """The folder's newest version, with whatever it lacks of our unsaved changes."""
        own, checkout, unsaved, handover = self.head
        assert checkout is not None
        saved, checkout, tail = _read(checkout.path, checkout)
        if saved.catalogue.segments[0] is own.catalogue.segments[0]:  # The model is the same.
            saved.log.inherit_from(own.log)
        if tail.entries:
            later = tail.applied(self._served(saved, model), self.patience)
            if later.forgotten is not saved.forgotten:
                checkout = checkout.after(checkout)
            saved = later
        if discard_changes:
            state = self._served(saved, model)
            if unsaved:  # Later calls must not vouch for these, which a copy may yet save.
                self._writer = secrets.randbits(62)
                for inbox in self._inboxes():
                    inbox.changes = ()
            return Head(state, checkout)

        unsaved, token = missing_from(saved.lineage, unsaved), saved.lineage.token
        unsaved = without_users(unsaved, saved.forgotten.beyond(own.forgotten))
        if token == own.lineage.token:
            state, handover = self._served(saved, model), None
        elif handover is None:
            state = self._served(saved, model)
            unsaved = tuple(each.unlearned(own, state) for each in unsaved)
        elif token in handover.replaces:
            state = handover.from_later(saved, now)
        else:
            raise StorageError(
                "Another retrain was saved after this one began, and a folder holds one model. "
                "Take that one with refresh(discard_changes=True), or replace it with "
                "save(path, overwrite=True)."
            )
        state = replayed(unsaved, state, own.catalogue, now)
        return self._cleared(Head(self._finished(state), checkout, unsaved, handover))

    def _served(self, saved: State, model: Any) -> State:
        if model is None and isinstance(saved.known.base.model, Fingerprint):
            model = self.head.state.known.base.model
        return self._finished(for_serving(saved, model))

    # The folder's journal file

    def _tail(self) -> durable.Tail | None:
        """What the state lacks of it, or None if the state isn't on the folder's newest version."""
        state, checkout, _, _ = self.head
        if checkout is None or not storage.is_current(checkout):
            return None
        return durable.read_tail(checkout, state.lineage)

    def _take_tail(self, tail: durable.Tail) -> None:
        if tail.entries:
            self.take_journaled(self._finished(tail.applied(self.head.state, self.patience)))

    def take_journaled(self, state: State) -> None:
        """Swap in a state whose further writes are in the journal file, and so aren't unsaved."""
        own, checkout, unsaved, handover = self.head
        assert checkout is not None
        self._n_reads += 1  # A successor doesn't get these from us.
        if state.forgotten is own.forgotten:
            self.head = Head(state, checkout, unsaved, handover)
            return
        unsaved = without_users(unsaved, state.forgotten.beyond(own.forgotten))
        self.head = self._cleared(Head(state, checkout.after(checkout), unsaved, handover))
        self._pass_on_forgetting()


def _read(
    path: str | os.PathLike[str], checkout: storage.Checkout | None
) -> tuple[State, storage.Checkout, durable.Tail]:
    """The folder's newest version, and the entries that follow on from it."""
    while True:
        root, checkout = storage.read(path, checkout)
        saved = as_state(root)
        if (tail := durable.read_tail(checkout, saved.lineage)) is not None:
            return saved, checkout, tail


def _forgets(journal: Journal) -> bool:
    return any(len(each.forgotten_calls) for each in journal)


def _beyond(lineage: Lineage, journal: Journal) -> Journal:
    return tuple(each for each in journal if each.last_call > lineage.last_call(each.writer))


_EVERY_LIVE: WeakSet[Live] = WeakSet()


def _after_fork() -> None:
    """A child counts its own writes, and mustn't wait on a lock held by a thread that it lacks."""
    for live in _EVERY_LIVE:
        live._become_a_new_writer()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
