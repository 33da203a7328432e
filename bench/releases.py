"""Real projects' releases, fetched with pip and npm, and kept in a folder."""

import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Projects whose published sources hold their tests. Each has its versions in order.
RELEASES = {
    ("pypi", "click"): "8.0.4 8.1.0 8.1.3 8.1.4 8.1.7 8.1.8 8.2.0 8.2.1",
    ("pypi", "packaging"): "22.0 23.0 23.1 23.2 24.0 24.1 24.2 25.0",
    ("pypi", "requests"): "2.28.0 2.28.1 2.28.2 2.29.0 2.30.0 2.31.0 2.32.2 2.32.3 2.32.4",
    ("pypi", "flask"): "2.3.2 2.3.3 3.0.0 3.0.1 3.0.2 3.0.3 3.1.0 3.1.1",
    ("pypi", "jinja2"): "3.0.3 3.1.0 3.1.1 3.1.2 3.1.3 3.1.4 3.1.5 3.1.6",
    ("pypi", "httpx"): "0.25.1 0.25.2 0.26.0 0.27.0 0.27.2 0.28.0 0.28.1",
    ("pypi", "starlette"): "0.38.6 0.39.0 0.40.0 0.41.0 0.41.3 0.42.0 0.43.0 0.44.0 0.45.0 0.46.0",
    ("pypi", "attrs"): "23.1.0 23.2.0 24.1.0 24.2.0 24.3.0 25.1.0 25.2.0 25.3.0",
    ("npm", "fastify"): "4.24.0 4.24.1 4.24.2 4.24.3 4.25.0 4.25.1 4.25.2 4.26.0 4.26.1",
    ("npm", "pino"): "8.17.0 8.17.1 8.17.2 8.18.0 8.19.0 8.20.0 8.21.0 9.0.0 9.1.0",
    ("npm", "zod"): "3.25.67 3.25.68 3.25.69 3.25.70 3.25.71 3.25.72 3.25.73 3.25.74",
}


def releases_of(registry: str, name: str, cache: Path) -> Iterator[tuple[str, Path]]:
    for version in RELEASES[registry, name].split():
        yield version, release(registry, name, version, cache)


def release(registry: str, name: str, version: str, cache: Path) -> Path:
    folder = cache / re.sub(r"\W", "-", name) / version
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            shutil.copytree(_fetch(registry, name, version, Path(scratch)), folder)
    return folder


def _fetch(registry: str, name: str, version: str, scratch: Path) -> Path:
    def run(*command: str) -> None:
        subprocess.run(command, cwd=scratch, check=True, capture_output=True)

    if registry == "npm":
        run("npm", "pack", "--ignore-scripts", f"{name}@{version}")
    else:
        run(sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", name, f"{name}=={version}")
    with tarfile.open(next(scratch.glob("*gz"))) as archive:
        archive.extractall(scratch / "unpacked", filter="data")
    return next((scratch / "unpacked").iterdir())
