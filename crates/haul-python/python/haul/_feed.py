"""Hands rows to a run as it has room, and waits for its news. All of it happens on the caller's thread."""

from __future__ import annotations

import select
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from typing import Any

from haul import _native
from haul._rows import to_json

# Rows are read for this long before the run's results get a turn.
FEED_SECONDS = 0.005
# A wait ends after this long, so that progress is redrawn and a signal that another thread has caught is acted on.
WAIT_SECONDS = 0.1


class Feed:
    """The rows of one run. An exception from them breaks the list off, and is kept for the run's end."""

    def __init__(self, run: _native.Download | _native.Fetch, batches: Iterator[list[Any]] | None) -> None:
        self._run = run
        self._batches = batches
        self._count = 0
        self.error: Exception | None = None
        self.given: dict[int, Any] | None = None
        """If it is set, each row is put there under its index."""

    def _send(self, rows: list[Any]) -> None:
        texts = [to_json(row) for row in rows]
        if self.given is not None:
            self.given.update(enumerate(rows, self._count))
        self._count += len(rows)
        self._run.send_rows(texts)

    def _end(self, error: Exception | None) -> None:
        self._batches = None
        self.error = error
        self._run.end_rows(error is None)

    def top_up(self) -> bool:
        """Sends rows for a moment. Returns whether more are wanted, so that there is no need to wait."""
        if self._batches is None or not self._run.wants_rows():
            return False
        deadline = time.monotonic() + FEED_SECONDS
        try:
            for batch in self._batches:
                self._send(batch)
                if not self._run.wants_rows():
                    return False
                if time.monotonic() > deadline:
                    return True
        except Exception as error:
            self._end(error)
        else:
            self._end(None)
        return False

    async def send_all(self, rows: AsyncIterable[Any], wait_for_room: Callable[[], Awaitable[None]]) -> None:
        try:
            async for row in rows:
                self._send([row])
                while not self._run.wants_rows():
                    await wait_for_room()
        except Exception as error:
            self._end(error)
        else:
            self._end(None)


def wait(bell: _native.Bell) -> None:
    poller = select.poll()
    poller.register(bell, select.POLLIN)
    poller.poll(WAIT_SECONDS * 1000)
    bell.clear()


async def wait_async(bell: _native.Bell) -> None:
    # Importing asyncio takes longer than many a download, and whoever awaits has paid for it.
    import asyncio

    loop = asyncio.get_running_loop()
    has_rung = asyncio.Event()
    loop.add_reader(bell, has_rung.set)
    timer = loop.call_later(WAIT_SECONDS, has_rung.set)
    try:
        await has_rung.wait()
    finally:
        timer.cancel()
        loop.remove_reader(bell)
    bell.clear()
