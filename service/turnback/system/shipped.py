"""Files that ship with Turnback, and that a checkout keeps outside its Python packages."""

from pathlib import Path


def shipped(relative: str) -> Path:
    """`relative` is the path in a checkout, such as `plugins/shims/pi.js`. A wheel has it under `data/`."""
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "data" / relative
    return in_wheel if in_wheel.exists() else package.parents[1] / relative
