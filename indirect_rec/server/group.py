"""Several requests' writes in one transaction. Each succeeds or fails by itself."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

from indirect_rec.errors import IndirectRecError
from indirect_rec.recommender import Recommender
from indirect_rec.server.folder import Transaction
from indirect_rec.storage.journal_file import Receipt

Reply = dict[str, Any]


@dataclass(frozen=True)
class Observation:
    """The arguments of `observe`. Unlike other writes, several of these can be one call."""

    events: Sequence[Any]
    on_unknown: Any


@dataclass(eq=False)
class Write:
    """One request's write, and then what came of it.

    Attributes:
        change: Events, or a function that makes one call and returns the reply.
        key: The hash of the request's idempotency key, if it has one.
        request: The hash of the request, which a retry must match.
        outcome: The reply, or the reason for refusing.
        is_retry: Whether the reply is that of an earlier request.
    """

    change: Observation | Callable[[Recommender], Reply]
    key: bytes | None = None
    request: bytes = b""
    outcome: Reply | Exception | None = None
    is_retry: bool = False

    @property
    def size(self) -> int:
        """The number of events, or 1 for another write."""
        return len(self.change.events) if isinstance(self.change, Observation) else 1


def apply_group(writes: Sequence[Write], transaction: Transaction) -> None:
    """Give each write its outcome."""
    receipts: dict[bytes, Receipt] = {}
    while writes:
        # A retry that has caught up with its original waits to see how that fares.
        firsts: dict[object, Write] = {}
        for write in writes:
            key = write.key
            if key and (receipt := receipts.get(key) or transaction.find_receipt(key)):
                _answer_from(receipt, write)
            else:
                firsts.setdefault(key or write, write)
        _apply(firsts.values(), transaction.rec)
        for write in firsts.values():
            if write.key and isinstance(write.outcome, dict):
                reply, now = json.dumps(write.outcome), transaction.rec.clock()
                receipts[write.key] = Receipt(write.key, write.request, reply, now)
        writes = [write for write in writes if write.outcome is None]
    transaction.receipts.extend(receipts.values())


def _answer_from(receipt: Receipt, write: Write) -> None:
    if receipt.request == write.request:
        write.outcome, write.is_retry = json.loads(receipt.reply), True
    else:
        write.outcome = IndirectRecError(
            "This Idempotency-Key was used for a different request.",
            "Give each request a key of its own, and send a retry unchanged.",
            code="key_reused",
        )


def _apply(writes: Iterable[Write], rec: Recommender) -> None:
    def kind(write: Write) -> object:
        return write.change.on_unknown if isinstance(write.change, Observation) else write

    for _, run in groupby(writes, kind):
        _apply_together(list(run), rec)


def _apply_together(writes: list[Write], rec: Recommender) -> None:
    """A call that fails changes nothing, so halving finds the requests at fault."""
    changes: list[Any] = [write.change for write in writes]
    try:
        replies = [changes[0](rec)] if callable(changes[0]) else _observe(changes, rec)
    except Exception as error:
        if half := len(writes) // 2:
            _apply_together(writes[:half], rec)
            _apply_together(writes[half:], rec)
        else:
            writes[0].outcome = error
        return
    for write, reply in zip(writes, replies, strict=True):
        write.outcome = reply


def _observe(observations: list[Observation], rec: Recommender) -> list[Reply]:
    before, batches = rec.copy(), [each.events for each in observations]
    counts = rec.observe(list(chain(*batches)), on_unknown=observations[0].on_unknown)

    def reply(events: Sequence[Any]) -> Reply:
        items = (event["item_id"] for event in events) if counts.skipped else ()
        skipped = sum(not before.has_item(item, departed=True) for item in items)
        return {"taken": len(events) - skipped, "skipped": skipped}

    return list(map(reply, batches))
