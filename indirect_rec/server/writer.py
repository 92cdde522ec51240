"""A worker's one writing thread. Writes that arrive during a flush share the next one."""

from __future__ import annotations

import asyncio
import threading
import time
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from indirect_rec.errors import StorageError
from indirect_rec.limits import MAX_BATCH, MAX_WAITING_WRITES
from indirect_rec.server.checkpoints import Checkpoints
from indirect_rec.server.folder import ServedFolder, Snapshot
from indirect_rec.server.group import Observation, Reply, Write, apply_group
from indirect_rec.server.logs import Trouble

FOLLOW_SECONDS = 0.2  # between looks at the folder, each of which applies the gathered events
# The most seconds after one flush for which the next waits to gather writes.
LONGEST_LINGER = 0.005
MOST_GATHERED = 256  # events in one group. More are worth a call of their own.

_Waiting = tuple[Write, "asyncio.Future[None]"]


class Writer:
    """Applies writes, and between them follows the folder and makes checkpoints.

    Attributes:
        writing: Whether the latest write failed to reach the disk.
        following: Whether the latest look at the folder failed.
    """

    def __init__(self, folder: ServedFolder, checkpoints: Checkpoints) -> None:
        self._folder, self._checkpoints = folder, checkpoints
        self._queue, self._is_closing = SimpleQueue[_Waiting](), False
        self._n_clients, self._until = 0, 0.0  # how many writes to wait for, and until when
        self.writing, self.following = Trouble("Writing"), Trouble("Following the folder")
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Make a last checkpoint, and stop. No request may be in progress."""
        self._is_closing = True
        self._thread.join()

    async def submit(self, write: Write) -> None:
        """Return once the write has its outcome, and is on disk if it was accepted."""
        if self._queue.qsize() >= MAX_WAITING_WRITES:
            raise StorageError(
                f"{MAX_WAITING_WRITES:,} writes are waiting.",
                "Send this one again shortly, and send events in batches.",
                code="busy",
            )
        done = asyncio.get_running_loop().create_future()
        self._queue.put((write, done))
        await done

    async def snapshot_for(self, *users: Any) -> Snapshot:
        """The latest snapshot, once it has what this worker acknowledged of these users."""
        waiting, ids = self._folder.waiting_users, self._folder.snapshot.users
        if waiting and not waiting.isdisjoint(map(ids.one, users)):
            with suppress(StorageError):  # A list is served all the same.
                await self.submit(Write(_catch_up))
        return self._folder.snapshot

    def _run(self) -> None:
        with suppress(Exception), self.writing:
            self._folder.open_journal()
        due = time.monotonic()
        while not self._is_closing:
            if group := self._next_group(max(due - time.monotonic(), 0)):
                began = time.monotonic()
                self._commit([write for write, _ in group])
                ended, self._n_clients = time.monotonic(), len(group) + self._queue.qsize()
                self._until = ended + min(ended - began, LONGEST_LINGER)
                with suppress(RuntimeError):  # The loop has closed, as the worker is stopping.
                    group[0][1].get_loop().call_soon_threadsafe(_wake, group)
            if time.monotonic() >= due:
                with suppress(Exception), self.following:
                    self._folder.follow()
                self._checkpoints.save_if_due()
                due = time.monotonic() + FOLLOW_SECONDS
        self._checkpoints.save_if_due(is_last=True)
        self._folder.close()

    def _next_group(self, timeout: float) -> list[_Waiting]:
        """The waiting writes, and those of the clients who are likely just behind them.

        Clients that wait for their replies would otherwise settle into two groups that take turns,
        and each would pay the fixed cost of a write.
        """
        group, size = list[_Waiting](), 0
        with suppress(Empty):
            group.append(self._queue.get(timeout=timeout))
            while (size := size + group[-1][0].size) < MAX_BATCH:
                is_expected = len(group) < self._n_clients
                group.append(self._queue.get(is_expected, max(self._until - time.monotonic(), 0)))
        return group

    def _may_gather(self, writes: list[Write]) -> bool:
        """Whether these are a few events from several clients. A lone client's go in at once."""
        if max(len(writes), self._n_clients) < 2 or sum(w.size for w in writes) > MOST_GATHERED:
            return False
        # With ids of one type, no waiting event can make another a mistake, as 7 would "7".
        usual = self._folder.snapshot.users.usual_type
        return all(
            isinstance(change, Observation)
            and all(type(e["user_id"]) is usual for e in change.events)
            for change in (write.change for write in writes)
        )

    def _commit(self, writes: list[Write]) -> None:
        try:
            self._folder.transact(partial(apply_group, writes), gathers=self._may_gather(writes))
        except Exception as error:
            self.writing.begin(error)
            for write in writes:
                write.outcome = error
        else:
            if any(w.outcome and isinstance(w.outcome, dict) and not w.is_retry for w in writes):
                self.writing.end()


def _catch_up(_: object) -> Reply:
    """A write of nothing. Every write but a gathered one first applies what is waiting."""
    return {}


def _wake(group: list[_Waiting]) -> None:
    for _, done in group:
        if not done.cancelled():
            done.set_result(None)
