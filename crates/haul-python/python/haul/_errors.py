"""haul's exceptions."""

from __future__ import annotations

from typing import Any


class Error(Exception):
    """The base of haul's exceptions."""

    result: Any = None
    """The `Result` so far, if this has stopped a download."""


class UsageError(Error, ValueError):
    """A setting or a list cannot be used."""


class ArgumentError(UsageError, TypeError):
    """A keyword is unknown, or an argument has the wrong type."""


class LocalError(Error, OSError):
    """A disk, a bucket or the system has failed. The same call goes on from there."""


class StoppedError(Error):
    """Failed items have ended a download early, as with `max_failures`, or have kept it from pruning."""


class Failure(Error):
    """An item that failed. haul hands it over as a value, and never raises it."""

    def __init__(self, index: int | None, url: str, name: str | None, cause_code: str, cause: str) -> None:
        super().__init__(index, url, name, cause_code, cause)
        self.index = index
        """Its position in the input, counted from 0. A file that `download(recursive=True)` has found has none."""
        self.url = url
        """Its URL, with any login, signature or token hidden."""
        self.name = name
        """The name that it was given, if any."""
        self.cause_code = cause_code
        """The kind of cause, such as `http_404`."""
        self.cause = cause
        """The cause, for people."""

    def __str__(self) -> str:
        return f"{self.url}: {self.cause}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Failure) and self.args == other.args

    def __hash__(self) -> int:
        return hash(self.args)


class HaulWarning(UserWarning):
    """Something that a person should know, but that fails nothing."""
