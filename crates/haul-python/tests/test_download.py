"""What `haul.download` takes, and what it returns."""

import collections
import datetime
import hashlib
import json
import pickle
import sqlite3
import tarfile
from pathlib import Path

import numpy
import pandas
import polars
import pyarrow
import pytest

import haul

Row = collections.namedtuple("Row", "url name")


def failures(result):
    return [(failure.index, failure.cause_code) for failure in result.failed]


def samples(folder="out"):
    """Each sample's members by their extensions."""
    found = collections.defaultdict(dict)
    for shard in sorted(Path(folder).glob("*.tar")):
        with tarfile.open(shard) as members:
            for member in members:
                key, extension = member.name.split(".", 1)
                found[key][extension] = members.extractfile(member).read()
    return list(found.values())


@pytest.mark.parametrize(
    ("shape", "name"),
    [
        (lambda url: url, "1"),
        (lambda url: [url], "1"),
        (lambda url: iter([url]), "1"),
        (lambda url: [("a", url)], "a"),
        (lambda url: {"a": url}.items(), "a"),
        (lambda url: [{"name": "a", "url": url}], "a"),
        (lambda url: [{"image": {"url": url}}], "1"),
        (lambda url: [Row(url, "a")], "a"),
        (lambda url: numpy.array([url]), "1"),
        (lambda url: pandas.Series([url]), "1"),
        (lambda url: polars.Series([url]), "1"),
        (lambda url: pyarrow.array([url]), "1"),
        (lambda url: pandas.DataFrame({"URL": [url], "filename": ["a"]}), "a"),
        (lambda url: polars.LazyFrame({"url": [url]}), "1"),
        (lambda url: pyarrow.table({"url": [url]}).to_reader(), "1"),
    ],
)
def test_each_shape_of_input_is_saved(shape, name, url, files):
    result = haul.download(shape(url(1)), "out")
    assert (result.done, result.failed, result.bytes) == (1, [], 2)
    assert files() == {name: b"/1"}


@pytest.mark.parametrize("shards", [False, True])
@pytest.mark.parametrize("as_path", [str, Path])
def test_a_failure_in_a_file_has_its_position_among_the_rows(as_path, shards, url):
    Path("list.csv").write_text(f"name,url\na,{url(1)}\n\nb,{url('gone/1')}\nc,{url(2)}\nd,{url('gone/2')}\n")
    result = haul.download(as_path("list.csv"), Path("out"), shards=shards)
    assert (result.done, failures(result)) == (2, [(1, "http_404"), (3, "http_404")])


@pytest.mark.parametrize("shards", [False, True])
def test_bad_rows_fail_alone_and_a_rerun_asks_only_for_failures(shards, origin, url):
    rows = ["no URL", None, url(1), url(1), float("nan"), url("gone/x?token=secret"), url(2)]
    expected = [(0, "bad_row"), (1, "bad_row"), (4, "bad_row"), (5, "http_404")]
    result = haul.download(rows, "out", shards=shards)
    assert (result.done, result.repeated, failures(result)) == (2, 1, expected)
    assert "secret" not in repr(result.failed)

    origin.requests.clear()
    again = haul.download(rows, "out", shards=shards)
    assert (again.done, again.kept, failures(again)) == (2, 2, expected)
    assert origin.requests == ["/gone/x"]


def test_a_row_has_the_columns_of_any_list(url, files):
    digest = hashlib.sha256(b"/1").digest()
    rows = [{"url": url(1), "sha256": digest}, {"url": url(2), "sha256": digest.hex()}]
    assert failures(haul.download(rows, "out", retries=0)) == [(1, "checksum")]
    haul.download(range(7, 9), "ids", template=url("{id}"), name="{id}.txt")
    assert files("ids") == {"7.txt": b"/7", "8.txt": b"/8"}


def test_a_long_generator_runs_on_the_callers_thread(url):
    database = sqlite3.connect(":memory:")
    counted = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000) SELECT i % 10 FROM n"
    result = haul.download((url(number) for (number,) in database.execute(counted)), "out")
    assert (result.done, result.repeated) == (10, 29_990)


def test_a_generator_is_read_while_its_files_arrive(origin, url):
    def rows():
        yield url(1)
        origin.wait_for("/1")
        yield url(2)

    assert haul.download(rows(), "out").done == 2


@pytest.mark.parametrize("good_rows", [0, 1])
def test_a_generators_exception_is_raised_and_nothing_is_pruned(good_rows, url, files):
    haul.download([url("old")], "out")

    def rows():
        yield from map(url, range(good_rows))
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        haul.download(rows(), "out", prune=True, max_prune="100%")
    assert sorted(files()) == ["0"] * good_rows + ["old"]


def test_no_rows_are_no_error_unless_they_would_prune(url, files):
    haul.download([url(1)], "out")
    assert haul.download([], "out").done == 0
    with pytest.raises(haul.UsageError, match="allow_empty"):
        haul.download([], "out", prune=True, max_prune="100%")
    assert list(files()) == ["1"]


@pytest.mark.parametrize("table", [pandas.DataFrame, polars.DataFrame, pyarrow.table])
def test_a_tables_columns_keep_their_types_in_a_picture_set(table, url):
    columns = {
        "URL": [url("picture/a"), url("picture/a"), None, url("text")],
        "TEXT": ["one", None, "three", "four"],
        "nsfw": [False, True, False, False],
        "id": [2**60 + 1, 2, 3, 4],
        "score": [0.5, float("nan"), 1.0, 1.0],
        "tags": [["a"], [], [], []],
        "seen": [datetime.datetime(2020, 1, 2, 3, 4), None, None, None],
    }
    result = haul.download(table(columns), "out", shards=True, image_size=16)
    assert failures(result) == [(2, "bad_row"), (3, "not_image")]
    first, second = samples()
    assert (first["txt"], second["txt"], first["jpg"][:2]) == (b"one", b"", b"\xff\xd8")
    values = [[json.loads(sample["json"])[key] for key in list(columns)[2:]] for sample in (first, second)]
    assert json.dumps(values) == json.dumps(
        [[False, 2**60 + 1, 0.5, ["a"], "2020-01-02T03:04:00"], [True, 2, None, [], None]]
    )


def test_ids_with_a_gap_stay_whole_numbers(url, files):
    result = haul.download(pandas.DataFrame({"id": [1, None, 3]}), "out", template=url("") + "{id}")
    assert (sorted(files()), failures(result)) == (["1", "3"], [(1, "bad_row")])


def test_a_tables_rows_keep_their_headings(url):
    table = pandas.DataFrame({"url": [url("picture/a")], "caption": ["cat"]})
    haul.download((row for _, row in table.iterrows()), "out", shards=True, image_size=16)
    assert [sample["txt"] for sample in samples()] == [b"cat"]


def test_a_table_without_urls_is_refused_before_anything_is_written():
    with pytest.raises(haul.UsageError, match="url_column"):
        haul.download(pandas.DataFrame({"a": [1, 2], "b": [3, 4]}), "out")
    assert not Path("out").exists()


def test_warnings_are_pythons_and_stay_in_the_result(url):
    rows = [{"url": url("a.png"), "thumbnail": url("b.png")}]
    with pytest.warns(haul.HaulWarning, match="pass url_column") as caught:
        result = haul.download(rows, "out")
    assert (result.warnings, caught[0].filename) == ([str(caught[0].message)], __file__)


def test_a_stopped_download_raises_with_its_result_so_far(url):
    with pytest.raises(haul.StoppedError) as stopped:
        haul.download([url(f"gone/{n}") for n in range(50)], "out", max_failures=2, jobs=1)
    assert 2 <= len(pickle.loads(pickle.dumps(stopped.value)).result.failed) < 50


def test_a_folder_that_cannot_be_made_is_an_os_error(url):
    Path("file").touch()
    with pytest.raises(haul.LocalError, match="file/out") as raised:
        haul.download([url(1)], "file/out")
    assert isinstance(raised.value, OSError)


def test_results_can_be_pickled(url):
    urls = [url(1), url("gone")]
    for value in [haul.download(urls, "out"), *haul.fetch(urls)]:
        assert pickle.loads(pickle.dumps(value)) == value
