"""Downloads long lists and big files: fast, polite and never corrupt.

`download` saves files, shards or a bucket's objects, and `fetch` yields them in memory.
"""

from haul._download import download
from haul._errors import ArgumentError, Error, Failure, HaulWarning, LocalError, StoppedError, UsageError
from haul._fetch import Fetch, fetch
from haul._native import VERSION as _VERSION
from haul._options import DownloadOptions, FetchOptions
from haul._results import Item, Picture, Result

__version__: str = _VERSION

__all__ = [
    "ArgumentError",
    "DownloadOptions",
    "Error",
    "Failure",
    "Fetch",
    "FetchOptions",
    "HaulWarning",
    "Item",
    "LocalError",
    "Picture",
    "Result",
    "StoppedError",
    "UsageError",
    "download",
    "fetch",
]

# Tracebacks and pickles name the classes as programs do.
for _name in __all__:
    globals()[_name].__module__ = __name__
