"""`haul.fetch`."""

from __future__ import annotations

import json
import time
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from haul import _native, _rows
from haul._errors import ArgumentError, Failure, UsageError
from haul._feed import FEED_SECONDS, Feed, wait, wait_async
from haul._options import FetchOptions, written_out
from haul._progress import Progress, warn
from haul._results import Item

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

# Four times the requests that run at once by default, so that a slow item does not hold the others up at once.
READ_AHEAD = 1024


def fetch(
    source: _rows.Source | AsyncIterable[Any] = None,
    *,
    ordered: bool = False,
    read_ahead: int = READ_AHEAD,
    progress: bool = False,
    **options: Unpack[FetchOptions],
) -> Fetch:
    """Fetches the files of `source` into memory, for a `for` or an `async for` loop.

    Each row gives one `Item`: as they end, or with `ordered` in the input's order. At most `read_ahead` items are
    ahead of the loop. `source` and the other keywords are as for `download`. Nothing starts before the loop does.
    """
    if not isinstance(read_ahead, int):
        raise ArgumentError("read_ahead takes a whole number")
    if not 1 <= read_ahead < 2**32:
        raise UsageError("read_ahead must be at least 1, and below 2**32")
    request = _native.Request("fetch", _rows.native_source(source), written_out(options))
    return Fetch(
        request, source, bool(ordered), read_ahead, shows_progress=progress, is_quiet=bool(options.get("quiet"))
    )


class _Run:
    """A fetch from its start on."""

    def __init__(self, native: _native.Fetch, bell: _native.Bell, feed: Feed, progress: Progress) -> None:
        self.native = native
        self.bell = bell
        self.feed = feed
        self.progress = progress
        self.given: dict[int, Any] = {}
        feed.given = self.given
        self.wants_rows = False

    def poll(self) -> Item | bool:
        """The next item if it is ready, and else whether the fetch has ended."""
        self.wants_rows = self.feed.top_up()
        self.progress.update()
        try:
            polled = self.native.poll()
        except UsageError:
            if self.feed.error is None:
                raise
            polled = True
        if polled is True and self.feed.error is not None:
            raise self.feed.error
        if isinstance(polled, bool):
            return polled
        index, url, name, data, failure, columns, picture = polled
        row = self.given.pop(index) if index in self.given else json.loads(columns or "{}")
        error = Failure(*failure) if failure else None
        return Item(index, url, name, data, error, row, json.loads(picture) if picture else None)


class Fetch:
    """The items of one `fetch`, which can be gone through once. Leaving a loop over it stops the work."""

    def __init__(
        self,
        request: _native.Request,
        source: object,
        is_ordered: bool,
        read_ahead: int,
        *,
        shows_progress: bool,
        is_quiet: bool,
    ) -> None:
        self._request = request
        is_async = isinstance(source, AsyncIterable) and not isinstance(source, Iterable)
        self._async_rows: Any = source if is_async else None
        self._batches = _rows.batches(source) if _rows.native_source(source) is True and not is_async else None
        self._is_ordered = is_ordered
        self._read_ahead = read_ahead
        self._shows_progress = shows_progress
        self._is_quiet = is_quiet
        self._run: _Run | None = None
        self._has_ended = False
        self._is_closed = False

    def _running(self) -> _Run:
        if self._is_closed:
            raise UsageError(
                "this fetch has been stopped, as by leaving a loop; to go on later, loop over iter() of it"
            )
        if self._run is None:
            bell = _native.Bell()
            native = _native.Fetch(self._request, bell, self._is_ordered, self._read_ahead)
            progress = Progress(native.progress, is_shown=self._shows_progress)
            self._run = _Run(native, bell, Feed(native, self._batches), progress)
        return self._run

    def _poll(self, run: _Run) -> Item | None:
        polled = run.poll()
        if not self._is_quiet:
            warn(run.native.take_warnings(), stacklevel=4)
        if polled is True:
            self._has_ended = True
            self.close()
        return None if isinstance(polled, bool) else polled

    def _take(self) -> Item | None:
        """Waits for the next item. It is `None` at the end."""
        if self._async_rows is not None:
            raise ArgumentError("an async iterable goes with `async for`")
        try:
            while not self._has_ended:
                run = self._running()
                if (item := self._poll(run)) is not None:
                    return item
                if not run.wants_rows and not self._has_ended:
                    wait(run.bell)
        except BaseException:
            self.close()
            raise
        return None

    def __next__(self) -> Item:
        if (item := self._take()) is None:
            raise StopIteration
        return item

    def __iter__(self) -> Iterator[Item]:
        try:
            while (item := self._take()) is not None:
                yield item
        finally:
            self.close()

    async def __aiter__(self) -> AsyncIterator[Item]:
        # Importing asyncio takes longer than many a download, and whoever awaits has paid for it.
        import asyncio

        if self._has_ended:
            return
        run = self._running()
        has_room = asyncio.Event()

        async def wait_for_room() -> None:
            has_room.clear()
            await has_room.wait()

        sending = None
        if self._async_rows is not None:
            sending = asyncio.create_task(run.feed.send_all(self._async_rows, wait_for_room))
        try:
            next_turn = time.monotonic() + FEED_SECONDS
            while not self._has_ended:
                if (item := self._poll(self._running())) is not None:
                    has_room.set()
                    yield item
                elif not run.wants_rows and not self._has_ended:
                    await wait_async(run.bell)
                # Other tasks get their turn even if there is never a need to wait.
                if time.monotonic() > next_turn:
                    await asyncio.sleep(0)
                    next_turn = time.monotonic() + FEED_SECONDS
        finally:
            if sending is not None:
                sending.cancel()
            self.close()

    def close(self) -> None:
        """Stops the work. Items that have not been yielded are lost."""
        self._is_closed = True
        run, self._run = self._run, None
        if run is not None:
            run.native.close()
            run.progress.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
