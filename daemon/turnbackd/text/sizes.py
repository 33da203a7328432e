"""Sizes, as messages give them."""

_KIB, _MIB, _GIB = 1024, 1024**2, 1024**3


def readable_size(size: int) -> str:
    if 0 < size < _MIB / 10:
        return f"{size / _KIB:,.1f} KiB" if size >= _KIB else f"{size:,} bytes"
    return f"{size / _GIB:,.1f} GiB" if size >= _GIB else f"{size / _MIB:,.1f} MiB"
