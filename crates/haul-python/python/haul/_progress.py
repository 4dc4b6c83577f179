"""Shows a run's progress in a terminal or a notebook, and its warnings."""

from __future__ import annotations

import contextlib
import html
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from haul._errors import HaulWarning

# A run that ends sooner shows no bar, as with the command.
FIRST_DRAW_SECONDS = 0.2
REDRAW_SECONDS = 0.1
BAR_WIDTH = 24
USUAL_COLUMNS = 80
# As many as the command prints.
MOST_WARNINGS = 20


class _Terminal:
    def __init__(self) -> None:
        self._stream = sys.stderr

    def draw(self, share: float, text: str) -> None:
        filled = int(share * BAR_WIDTH)
        line = f"{'━' * filled}{'─' * (BAR_WIDTH - filled)} {share:4.0%}  {text}"
        # A line that wraps could not be drawn over.
        with contextlib.suppress(OSError):
            columns = os.get_terminal_size(self._stream.fileno()).columns or USUAL_COLUMNS
            line = line[: columns - 1]
        self._replace_line(line)

    def finish(self, lines: list[str]) -> None:
        self._replace_line("".join(f"{line}\n" for line in lines))

    def _replace_line(self, text: str) -> None:
        self._stream.write(f"\r\x1b[K{text}")
        self._stream.flush()


class _Notebook:
    def __init__(self) -> None:
        self._handle: Any = None

    def draw(self, share: float, text: str) -> None:
        bar = f'<progress value="{share:.3f}"></progress> {html.escape(text)}'
        self._show({"text/plain": text, "text/html": bar})

    def finish(self, lines: list[str]) -> None:
        if lines or self._handle is not None:
            self._show({"text/plain": "\n".join(lines)})

    def _show(self, formats: dict[str, str]) -> None:
        if self._handle is None:
            self._handle = sys.modules["IPython"].display.display(formats, raw=True, display_id=True)
        else:
            self._handle.update(formats, raw=True)


def _screen() -> _Terminal | _Notebook | None:
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return _Notebook()
    if sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        return _Terminal()
    return None


class Progress:
    """One run's bar. It shows nothing if standard error is a file or a pipe."""

    def __init__(self, read: Callable[[], tuple[float, str] | None], *, is_shown: bool) -> None:
        self._read = read
        self._screen = _screen() if is_shown else None
        self._due = time.monotonic() + FIRST_DRAW_SECONDS

    def update(self) -> None:
        if self._screen is None or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + REDRAW_SECONDS
        if (line := self._read()) is not None:
            self._screen.draw(*line)

    def finish(self, lines: Iterable[str] = ()) -> None:
        """Puts `lines` in the bar's place."""
        screen, self._screen = self._screen, None
        if screen is not None:
            screen.finish(list(lines))


def warn(messages: list[str], stacklevel: int) -> None:
    for message in messages[:MOST_WARNINGS]:
        warnings.warn(message, HaulWarning, stacklevel=stacklevel + 1)
