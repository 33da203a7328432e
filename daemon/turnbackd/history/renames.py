"""Which deleted file became which added one, decided as git does by default. Pure."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from itertools import product

from turnbackd.paths import WorkspacePath
from turnbackd.storage.entries import Digest, File
from turnbackd.text.lines import is_text

_SIMILAR = 0.5
_SIMILAR_WITH_SAME_NAME = 0.75
# Past these limits, only identical files and those that kept their name are paired.
_MAX_PAIRS = 1000 * 1000
_MAX_COMPARED_BYTES = 64 * 1024 * 1024
_PIECE = re.compile(rb"[^\n]{0,63}\n|[^\n]{1,64}")


def find_renames(
    deleted: Mapping[WorkspacePath, File],
    added: Mapping[WorkspacePath, File],
    read: Callable[[Digest], bytes],
) -> dict[WorkspacePath, WorkspacePath]:
    """The old path, by the new."""
    sources, targets, renames = dict(deleted), dict(added), {}

    def pair(old: WorkspacePath, new: WorkspacePath) -> None:
        renames[new] = old
        del sources[old], targets[new]

    @cache
    def pieces(name: Digest) -> Counter[bytes]:
        return _weights(read(name))

    def similarity(old: WorkspacePath, new: WorkspacePath) -> float:
        smaller, larger = sorted((sources[old].size, targets[new].size))
        if smaller < larger * _SIMILAR or not 0 < larger <= _MAX_COMPARED_BYTES:
            return 0
        one, other = pieces(sources[old].sha256), pieces(targets[new].sha256)
        return sum(min(one[piece], other[piece]) for piece in one.keys() & other.keys()) / larger

    by_content: dict[Digest, list[WorkspacePath]] = {}
    for old, file in deleted.items():
        by_content.setdefault(file.sha256, []).append(old)
    for new, file in added.items():
        if alike := by_content.get(file.sha256):
            pair(old := max(alike[:100], key=lambda old: _has_same_name(old, new)), new)
            alike.remove(old)

    named_once = _named_once(targets)
    for name, old in _named_once(sources).items():
        if name in named_once and similarity(old, named_once[name]) >= _SIMILAR_WITH_SAME_NAME:
            pair(old, named_once[name])
        pieces.cache_clear()

    size = sum(file.size for file in (*sources.values(), *targets.values()))
    if len(sources) * len(targets) <= _MAX_PAIRS and size <= _MAX_COMPARED_BYTES:
        scored = [
            (-score, not _has_same_name(old, new), new, old)
            for old, new in product(sources, targets)
            if (score := similarity(old, new)) >= _SIMILAR
        ]
        for _, _, new, old in sorted(scored):
            if old in sources and new in targets:
                pair(old, new)
    return renames


def _weights(content: bytes) -> Counter[bytes]:
    """How many of its bytes each line, or 64-byte piece of one, accounts for."""
    counts = Counter(_PIECE.findall(content.replace(b"\r\n", b"\n") if is_text(content) else content))
    return Counter({piece: count * len(piece) for piece, count in counts.items()})


def _has_same_name(old: WorkspacePath, new: WorkspacePath) -> bool:
    return posixpath.basename(old) == posixpath.basename(new)


def _named_once(files: Mapping[WorkspacePath, File]) -> dict[str, WorkspacePath]:
    counts = Counter[str](posixpath.basename(path) for path in files)
    return {name: path for path in files if counts[name := posixpath.basename(path)] == 1}
