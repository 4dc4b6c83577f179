"""Takes a program's rows out of whatever holds them, and writes each as JSON. haul then reads them as any list."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import itertools
import json
import math
import os
import sys
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping, Sized
from typing import Any, Protocol, TypeAlias

from haul._errors import ArgumentError

# The columns' roles are found from the first batch, so it is as large as haul's sample of a list in a file.
BATCH_ROWS = 256
# A table's rows become Python objects this many at a time.
SLICE_ROWS = 4096


class Table(Protocol):
    """A table of pandas, polars or pyarrow."""

    @property
    def columns(self) -> Any: ...


Source: TypeAlias = str | os.PathLike[str] | Iterable[Any] | Table | None

_encode = json.JSONEncoder(separators=(",", ":")).encode


def native_source(source: object) -> bool | str | os.PathLike[str]:
    """The source as the native module takes it: a URL or a path, or whether there are rows."""
    if isinstance(source, str | os.PathLike):
        return source
    return source is not None


def batches(source: object) -> Iterator[list[Any]]:
    """The rows of `source`. A generator's come one by one, since the next may take long."""
    rows = _table_rows(source)
    if rows is not None:
        return _batched(rows, BATCH_ROWS)
    if isinstance(source, Mapping):
        raise ArgumentError("a dict is one row: put it in a list, or pass its .items() if it maps names to URLs")
    if isinstance(source, AsyncIterable) and not isinstance(source, Iterable):
        raise ArgumentError("an async iterable goes with `async for item in haul.fetch(...)`")
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise ArgumentError(f"expected URLs, rows, a table or a list's path, and not {type(source).__name__}")
    return _batched(source, BATCH_ROWS if isinstance(source, Sized) else 1)


def _batched(rows: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(rows)
    while batch := list(itertools.islice(remaining, size)):
        yield batch


def _is_instance(value: object, module: str, name: str) -> bool:
    """Whether `value` is of a library's class. A library that has not been imported has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _table_rows(table: Any) -> Iterable[Any] | None:
    if _is_instance(table, "pandas", "DataFrame"):
        headings = list(table.columns)
        columns = [_with_whole_numbers(column) for _, column in table.items()]
        return (dict(zip(headings, row, strict=True)) for row in zip(*columns, strict=True))
    if _is_instance(table, "polars", "LazyFrame"):
        return _table_rows(table.collect())
    if _is_instance(table, "polars", "DataFrame"):
        rows: Iterable[Any] = table.iter_rows(named=True)
        return rows
    if _is_instance(table, "pyarrow", "RecordBatchReader"):
        return (row for batch in table for row in _arrow_rows(batch))
    if any(_is_instance(table, "pyarrow", name) for name in ("Table", "RecordBatch", "Array", "ChunkedArray")):
        return _arrow_rows(table)
    return None


def _with_whole_numbers(column: Any) -> Any:
    """pandas makes floats of whole numbers if one is missing, and an ID must not become `1.0` in a URL."""
    return column.convert_dtypes() if column.dtype.kind == "f" and column.hasnans else column


def _arrow_rows(table: Any) -> Iterator[Any]:
    for start in range(0, len(table), SLICE_ROWS):
        yield from table.slice(start, SLICE_ROWS).to_pylist()


def to_json(row: Any) -> str:
    if type(row) is str:
        return _encode(row)
    if _is_instance(row, "pandas", "Series"):
        row = row.to_dict()
    plain = _plain(row._asdict() if hasattr(row, "_asdict") else row)
    if isinstance(plain, list) and len(plain) == 2 and "://" not in str(plain[0]):
        plain = {"name": plain[0], "url": plain[1]}
    elif isinstance(plain, list) and len(plain) == 1:
        plain = plain[0]
    return _encode(plain)


def _plain(value: Any) -> Any:
    """`value` in JSON's types. What is missing, or is no finite number, is `None`."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(member) for member in value]
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return int(value) if value.as_tuple().exponent == 0 else _plain(float(value))
    if isinstance(value, bytes):
        # As haul reads a digest in a Parquet file.
        return value.hex()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _plain(dataclasses.asdict(value))
    # NumPy's arrays and numbers, and Arrow's values.
    for method in ("tolist", "as_py"):
        if hasattr(value, method):
            return _plain(getattr(value, method)())
    return str(value)
