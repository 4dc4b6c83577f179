"""The keywords, which are the flags of `haul get`, and how their values are written out for it.

The classes are only for type checkers and editors. A test keeps them in step with the flags.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Literal, TypeAlias, TypedDict

Path: TypeAlias = str | os.PathLike[str]
Column: TypeAlias = str | int
"""A heading, or a number counted from 1."""
Size: TypeAlias = int | str
"""Bytes, or text such as `"10M"`."""
Time: TypeAlias = float | str | timedelta
"""Seconds, or text such as `"2m"`."""


class FetchOptions(TypedDict, total=False):
    """The flags that `fetch` and `download` take. `haul get --help` describes them."""

    input: Path | Iterable[Path] | None
    quiet: bool

    checksum: str | None
    checksums: Path | None
    keep_paths: bool
    trust_server_names: bool
    max_size: Size | None
    assume_unchanged: bool
    allow_html: bool
    no_server_digest: bool

    pictures: bool
    image_size: int | None
    resize: Literal["pad", "crop", "fit"] | None
    image_format: Literal["jpg", "png", "webp"] | None
    quality: int | None
    min_image_size: int | None
    max_aspect: float | None
    ignore_opt_out: bool

    no_glob: bool
    template: str | None
    name: str | None
    url_column: Column | None
    name_column: Column | None
    size_column: Column | None
    sheet: str | int | None
    format: str | None
    encoding: str | None

    recursive: bool
    include: str | Iterable[str] | None
    exclude: str | Iterable[str] | None
    depth: int | None
    no_robots: bool

    max_failures: int | None
    allow_empty: bool

    jobs: int | None
    per_host: int | None
    rate: float | str | None
    limit_rate: Size | None
    retries: int | None
    timeout: Time | None
    max_time: Time | None
    min_speed: Size | None

    header: str | Iterable[str] | Mapping[str, str] | None
    user: str | None
    netrc: bool
    netrc_file: Path | None
    cookies: Path | None
    proxy: str | None
    cacert: Path | Iterable[Path] | None
    insecure: bool
    cert: Path | None
    key: Path | None
    ssh_key: Path | Iterable[Path] | None
    known_hosts: Path | None
    resolve: str | Iterable[str] | None
    ipv4: bool
    ipv6: bool
    interface: str | None
    http1_1: bool
    ftp_tls: bool
    no_sign_request: bool
    user_agent: str | None
    config: Path | None
    no_config: bool


class DownloadOptions(FetchOptions, total=False):
    """The flags that `download` takes, apart from `to`."""

    output: Path | None
    dir: Path | None
    state: Path | None
    storage_class: str | None
    shards: bool
    uniform_shards: str | None
    chunk: int | None
    caption_column: Column | None
    update: bool
    prune: bool
    max_prune: int | str | None
    overwrite: bool
    no_sync: bool
    exec: str | None
    archive: bool
    accept_failure: str | Iterable[str] | None


def written_out(options: Mapping[str, object]) -> list[tuple[str, bool | list[str]]]:
    """Each keyword that is not `None`, with its value as it would be typed after the flag."""
    return [(name, _values(value)) for name, value in options.items() if value is not None]


def _values(value: object) -> bool | list[str]:
    if isinstance(value, bool):
        return value
    if isinstance(value, Mapping):
        return [f"{name}: {text}" for name, text in value.items()]
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_text(one) for one in value]
    return [_text(value)]


def _text(value: object) -> str:
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    return str(value)
