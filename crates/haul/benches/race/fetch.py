"""Fetches one file under many names: `fetch.py haul|aiohttp SITE COUNT FILE`."""

import sys
from pathlib import Path

# As many as haul sends to one host at most. aiohttp is no faster with more.
AT_ONCE = 32


def with_haul(urls: list[str], expected: bytes) -> int:
    import haul

    return sum(item.data == expected for item in haul.fetch(urls))


def with_aiohttp(urls: list[str], expected: bytes) -> int:
    import asyncio

    import aiohttp

    async def fetch_all() -> int:
        semaphore = asyncio.Semaphore(AT_ONCE)
        async with aiohttp.ClientSession() as session:

            async def fetch(url: str) -> bool:
                async with semaphore, session.get(url) as response:
                    return await response.read() == expected

            return sum(await asyncio.gather(*map(fetch, urls)))

    return asyncio.run(fetch_all())


tool, site, count, file = sys.argv[1:]
fetch_with = {"haul": with_haul, "aiohttp": with_aiohttp}[tool]
whole = fetch_with([f"{site}/{number}" for number in range(int(count))], Path(file).read_bytes())
sys.exit(0 if whole == int(count) else 1)
