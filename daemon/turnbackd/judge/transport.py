"""Posts JSON to the one address that the user gave, within a time limit. It blocks.

The retries are those of Jev's SDK: on 408, 429, 5xx, a timeout or a lost connection.
"""

import asyncio
import ipaddress
import json
import logging
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any, NamedTuple

import httpx2
import msgspec

from turnback.protocol import VERSION
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.judge import JudgeRequest
from turnbackd.supervision import heartbeats

_LARGEST_REPLY = 2**20
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 5.0
_CANCEL_CHECK_S = 0.1

logging.getLogger("httpx2").setLevel(logging.WARNING)


class Limits(NamedTuple):
    # For one try, from connecting to the last byte.
    timeout_s: float
    retries: int

    @property
    def total_s(self) -> float:
        """For all requests, tries and pauses together."""
        return self.timeout_s * (self.retries + 1)


class _TransientError(Exception):
    def __init__(self, problem: str, retry_after_s: float | None = None) -> None:
        super().__init__(problem)
        self.retry_after_s = retry_after_s


def unavailable(problem: str, *hints: str) -> TurnbackError:
    return TurnbackError(ErrorKind.UNAVAILABLE, problem, *hints)


def post_all(
    requests: Sequence[JudgeRequest], key: str | None, limits: Limits, is_cancelled: Callable[[], bool]
) -> list[bytes]:
    """One after another, so that a local server can reuse their common start. Errors may quote the server."""

    async def supervise() -> list[bytes]:
        deadline = time.monotonic() + limits.total_s
        posting = asyncio.ensure_future(_post_all(requests, key, limits, deadline))
        async for _ in heartbeats(posting, _CANCEL_CHECK_S):
            if is_cancelled():
                raise TurnbackError(ErrorKind.REFUSED, "the question to the judge was cancelled")
        return posting.result()

    try:
        return asyncio.run(supervise())
    except httpx2.InvalidURL as error:
        raise unavailable(f"`judge.url` is wrong: {error}") from None


async def _post_all(
    requests: Sequence[JudgeRequest], key: str | None, limits: Limits, deadline: float
) -> list[bytes]:
    headers = {
        "Content-Type": "application/json",
        "Accept": "application/json",
        "Accept-Encoding": "identity",
        "User-Agent": f"turnback/{VERSION}",
        **({"Authorization": f"Bearer {key}"} if key else {}),
    }
    # What is meant to stay on this machine must not go through a proxy.
    may_use_proxy = not _is_this_machine(httpx2.URL(requests[0].url).host)
    try:
        client = httpx2.AsyncClient(
            headers=headers, follow_redirects=False, timeout=None, trust_env=may_use_proxy
        )
    except (OSError, ImportError, ValueError) as error:
        raise unavailable(f"the daemon's proxy or certificate variables cannot be used: {error}") from None
    async with client:
        return [await _with_retries(client, request, limits, deadline) for request in requests]


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.removesuffix(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


async def _with_retries(
    client: httpx2.AsyncClient, request: JudgeRequest, limits: Limits, deadline: float
) -> bytes:
    tries = count(1)
    while True:
        made = next(tries)
        try:
            return await _post(client, request, min(limits.timeout_s, deadline - time.monotonic()))
        except _TransientError as error:
            pause_s = error.retry_after_s
            if pause_s is None:
                pause_s = min(_FIRST_PAUSE_S * 2 ** (made - 1), _LONGEST_PAUSE_S) * random.uniform(0.75, 1)
            if made > limits.retries or time.monotonic() + pause_s >= deadline:
                raise unavailable(f"{error}{f' (tried {made} times)' if made > 1 else ''}") from None
        await asyncio.sleep(pause_s)


async def _post(client: httpx2.AsyncClient, request: JudgeRequest, timeout_s: float) -> bytes:
    url, body = request.url, bytearray()
    try:
        async with (
            asyncio.timeout(timeout_s),
            client.stream("POST", url, content=msgspec.json.encode(request.body)) as response,
        ):
            async for piece in response.aiter_bytes():
                body += piece
                if len(body) > _LARGEST_REPLY:
                    raise unavailable(f"the reply of {url} is larger than the limit of 1 MiB")
    except TimeoutError:
        raise _TransientError(f"{url} did not answer in time (`judge.timeout_s`)") from None
    except (httpx2.HTTPError, OSError) as error:
        raise _TransientError(f"{url} cannot be reached: {str(error) or type(error).__name__}") from None
    status = response.status_code
    if response.is_success:
        return bytes(body)
    if status in (401, 403):  # Some servers quote a part of the key here.
        had_key = "Authorization" in client.headers
        problem = "refused the key" if had_key else "wants a key; name its variable in `judge.key_env`"
        raise unavailable(f"{url} {problem} (HTTP {status})")
    if 300 <= status < 400:
        raise unavailable(f"{url} redirects (HTTP {status}), which is never followed; correct `judge.url`")
    complaint = _complaint(body.decode(errors="replace")).strip()
    problem = f"{url} answered HTTP {status}" + (f": {complaint}" if complaint else "")
    if status in (408, 429) or status >= 500:
        raise _TransientError(problem, _retry_after_s(response.headers))
    raise unavailable(problem)


def _complaint(body: str) -> str:
    """Of a JSON error, only the message: the rest may repeat the request, and would be journalled."""

    def message_in(value: Any) -> str:
        match value:
            case str():
                return value
            case list():
                return "; ".join(filter(None, map(message_in, value)))
            case {"loc": list(place), "msg": str(message)}:
                return f"{'.'.join(map(str, place))}: {message}"
            case dict():
                fields = (message_in(value.get(name)) for name in ("error", "message", "detail", "msg"))
                return next(filter(None, fields), "")
        return ""

    try:
        return message_in(json.loads(body))
    except (ValueError, RecursionError):
        return body


def _retry_after_s(headers: httpx2.Headers) -> float | None:
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (amount := float(headers[name])) >= 0:
                return amount * unit_s
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
