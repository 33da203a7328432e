"""Numbers and times as people say them."""

import time
from datetime import datetime

_MINUTE, _HOUR, _DAY = 60, 3600, 86400


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def byte_size(count: int) -> str:
    for power, unit in ((4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if count >= 1024**power:
            return f"{count / 1024**power:.1f} {unit}"
    return plural(count, "byte")


def ago(timestamp: str, now: float | None = None) -> str:
    seconds = int((time.time() if now is None else now) - datetime.fromisoformat(timestamp).timestamp())
    if seconds >= 14 * _DAY:
        return local_time(timestamp).partition(" ")[0]
    if seconds >= 2 * _DAY:
        return f"{seconds // _DAY} days ago"
    if seconds >= _HOUR:
        return f"{seconds // _HOUR} h ago"
    if seconds >= _MINUTE:
        return f"{seconds // _MINUTE} min ago"
    return f"{seconds} s ago" if seconds >= 5 else "just now"


def local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def one_line(text: str, limit: int | None = None) -> str:
    line = " ".join(text.split())
    return line if limit is None or len(line) <= limit else line[: limit - 1] + "…"
