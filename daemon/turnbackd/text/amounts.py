"""Sizes, counts and long lists, as messages give them."""

from collections.abc import Sequence

_KIB, _MIB, _GIB = 1024, 1024**2, 1024**3


def readable_size(size: int) -> str:
    if 0 < size < _MIB / 10:
        return f"{size / _KIB:,.1f} KiB" if size >= _KIB else f"{size:,} bytes"
    return f"{size / _GIB:,.1f} GiB" if size >= _GIB else f"{size / _MIB:,.1f} MiB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
