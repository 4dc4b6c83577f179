"""`haul.fetch`, in plain loops and in async ones."""

import asyncio
import hashlib
import io
import itertools
import time
from pathlib import Path

import pytest
from PIL import Image

import haul


def outcome(item):
    return item.error.cause_code if item.error else item.data


@pytest.mark.parametrize("container", [list, iter])
@pytest.mark.parametrize("ordered", [False, True])
def test_each_row_gives_exactly_one_item(ordered, container, url):
    rows = ["", url(1), url(1), None, url("gone"), ("a", url(2)), ("a", url(3)), {"x": 1}, {"url": [url(4), url(5)]}]
    items = list(haul.fetch(container(rows), ordered=ordered, read_ahead=2))
    if not ordered:
        items.sort(key=lambda item: item.index)
    assert [(item.index, item.row) for item in items] == list(enumerate(rows))
    expected = ["bad_row", b"/1", b"/1", "bad_row", "http_404", b"/2", b"/3", "bad_row", "bad_row"]
    assert [outcome(item) for item in items] == expected
    assert (items[4].data, items[4].error.index, items[5].name, items[5].url) == (None, 4, "a", url(2))


def test_no_rows_give_no_items():
    assert list(haul.fetch([])) == []


def test_a_list_in_a_file_gives_its_other_columns(url):
    Path("list.csv").write_text("url,label\n" + "".join(f"{url(n)},l{n}\n" for n in range(20)))
    items = haul.fetch("list.csv", ordered=True, read_ahead=1)
    assert [(item.data, item.row) for item in items] == [(b"/%d" % n, {"label": f"l{n}"}) for n in range(20)]
    with pytest.raises(haul.UsageError, match="cannot read missing"):
        next(haul.fetch("missing.csv"))


def test_without_order_a_slow_item_holds_up_no_other(origin, url):
    items = haul.fetch([url("held"), url(1)])
    assert next(items).index == 1
    origin.released.set()
    assert [item.index for item in items] == [0]


@pytest.mark.parametrize("in_file", [False, True])
def test_read_ahead_is_bounded_in_items(in_file, origin, url):
    Path("list.txt").write_text("".join(f"{url(n)}\n" for n in range(500)))
    with haul.fetch("list.txt" if in_file else map(url, itertools.count()), read_ahead=40) as items:
        next(items)
        assert 1 < origin.settled() <= 41


def test_read_ahead_is_bounded_in_bytes(origin, url):
    with haul.fetch([url(f"large/{n}") for n in range(500)]) as items:
        next(items)
        assert origin.settled() < 150


def test_few_bytes_pile_up_behind_a_slow_item(origin, url):
    async def main():
        urls = [url("held"), *(url(f"large/{n}") for n in range(1, 200))]

        async def starts():
            return [item.data[:12].strip() async for item in haul.fetch(urls, ordered=True, per_host=8)]

        reading = asyncio.create_task(starts())
        await asyncio.to_thread(origin.wait_for, "/large/15")
        assert await asyncio.to_thread(origin.settled) < 100
        origin.released.set()
        assert await reading == [b"/held", *(b"/large/%d" % n for n in range(1, 200))]

    asyncio.run(main())


def test_leaving_a_loop_stops_the_work(origin, url):
    items = haul.fetch([url(1), *(url(f"held/{n}") for n in range(200))])
    for _ in items:
        break
    origin.released.set()
    assert origin.settled() < 100
    with pytest.raises(haul.UsageError, match="stopped"):
        next(items)


def test_a_generators_exception_follows_the_items_before_it(url):
    def rows():
        yield from map(url, range(3))
        raise KeyError("mine")

    items = iter(haul.fetch(rows(), ordered=True))
    assert [item.index for item in itertools.islice(items, 3)] == [0, 1, 2]
    with pytest.raises(KeyError, match="mine"):
        next(items)


def test_a_slow_generator_is_not_read_far_before_the_first_item(url):
    asked = []

    def rows():
        for number in itertools.count():
            asked.append(number)
            time.sleep(0.1)
            yield url(number)

    assert next(haul.fetch(rows())).data
    assert len(asked) < 100


def test_pictures_get_the_few_retries_of_a_list_with_dead_hosts(origin, url):
    (item,) = haul.fetch([url("broken")], pictures=True)
    assert (outcome(item), len(origin.requests)) == ("http_500", 3)


def test_pictures_are_resized(url):
    (original,) = haul.fetch([url("picture")])
    picture, text = haul.fetch([url("picture"), url("text")], ordered=True, image_size=20, resize="fit")
    assert Image.open(io.BytesIO(picture.data)).size == (20, 10)
    sizes = {"width": 20, "height": 10, "original_width": 80, "original_height": 40}
    assert picture.picture == {**sizes, "extension": "jpg", "sha256": hashlib.sha256(original.data).hexdigest()}
    assert set(picture.picture) == set(haul.Picture.__annotations__)
    assert (outcome(text), original.picture) == ("not_image", None)


def test_an_async_loop_leaves_other_tasks_running_and_takes_async_rows(origin, url):
    async def rows():
        yield url("held")
        await asyncio.to_thread(origin.wait_for, "/held")
        origin.released.set()
        for number in range(30):
            yield url(number)

    async def main():
        return [item.data async for item in haul.fetch(rows(), ordered=True, read_ahead=4)]

    assert asyncio.run(main()) == [b"/held", *(b"/%d" % n for n in range(30))]


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_leaving_or_cancelling_an_async_loop_stops_the_work(is_cancelled, origin, url):
    async def read():
        async for _ in haul.fetch([url(1), *(url(f"held/{n}") for n in range(200))]):
            if not is_cancelled:
                break

    async def main():
        reading = asyncio.create_task(read())
        if is_cancelled:
            await asyncio.to_thread(origin.wait_for, "/held/0")
            reading.cancel()
        await asyncio.wait([reading])
        assert reading.cancelled() == is_cancelled
        await asyncio.sleep(0.1)
        origin.released.set()
        assert origin.settled() < 100

    asyncio.run(main())
