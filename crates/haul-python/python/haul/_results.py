"""What `download` returns and `fetch` yields."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypedDict

from haul._errors import Failure


@dataclass(frozen=True, slots=True, repr=False)
class Result:
    """What a download has come to."""

    done: int
    """The items that are there now, whether this call or an earlier one saved them."""
    failed: list[Failure]
    """The items that failed, in the input's order."""
    kept: int
    """Those of the done items that were already there."""
    repeated: int
    """The rows that were left out for repeating an earlier one."""
    pruned: int
    """The files that `prune=True` has removed."""
    bytes: int
    """The size of the done items."""
    warnings: list[str]

    def __repr__(self) -> str:
        return f"<haul.Result: {self.done} done, {len(self.failed)} failed>"


class Picture(TypedDict):
    """What is known of a picture that has been checked."""

    extension: str
    width: int
    height: int
    original_width: int
    original_height: int
    sha256: str
    """The hash of the file as the server sent it."""


@dataclass(frozen=True, slots=True)
class Item:
    """One item of a fetch. It has either `data` or an `error`."""

    index: int
    """Its position in the input, counted from 0."""
    url: str = field(repr=False)
    """Its URL with any secrets, which is why `repr` leaves it out."""
    name: str | None
    """The name that its row gives it."""
    data: bytes | None = field(repr=False)
    error: Failure | None
    row: Any = field(repr=False)
    """The row as it was given. For a list in a file, a dict of its other columns."""
    picture: Picture | None
    """Only under `pictures=True`, or a keyword that implies it."""
