"""`haul.download`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from haul import _native, _rows
from haul._errors import Failure
from haul._feed import Feed, wait
from haul._options import DownloadOptions, Path, written_out
from haul._progress import Progress, warn
from haul._results import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack


def download(source: _rows.Source = None, to: Path | None = None, **options: Unpack[DownloadOptions]) -> Result:
    """Saves the files of `source` in the folder or bucket `to`, as `haul get` does.

    `source` is a URL, a list's path, a table, or an iterable of URLs, (name, url) pairs or dicts. The keywords are the
    command's flags. Items that fail are in the result, and raise nothing. After Ctrl-C or a crash, the same call goes
    on where it stopped.
    """
    native_source = _rows.native_source(source)
    request = _native.Request("download", native_source, written_out({"to": to, **options}))
    batches = _rows.batches(source) if native_source is True else None
    is_quiet = bool(options.get("quiet"))

    bell = _native.Bell()
    run = _native.Download(request, bell)
    feed = Feed(run, batches)
    progress = Progress(run.progress, is_shown=not is_quiet)
    try:
        while (end := run.poll()) is None:
            if not feed.top_up():
                wait(bell)
            progress.update()
    except BaseException:
        has_place_to_save = run.cancel()
        progress.finish()
        while has_place_to_save and run.poll() is None:
            wait(bell)
        raise
    finally:
        run.end_rows(False)

    result = Result(
        done=end["done"],
        failed=[Failure(*failure) for failure in end["failed"]],
        kept=end["kept"],
        repeated=end["repeated"],
        pruned=end["pruned"],
        bytes=end["bytes"],
        warnings=end["warnings"],
    )
    progress.finish([*end["summary"], f"{len(result.failed):,} failed."] if result.failed else end["summary"])
    if not is_quiet:
        warn(result.warnings, stacklevel=2)
    if feed.error is not None:
        raise feed.error
    if (error := end["error"]) is not None:
        error.result = result
        raise error
    return result
