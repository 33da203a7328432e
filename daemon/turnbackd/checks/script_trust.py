"""How the scripts that the checks lead to differ from those that the user trusted."""

import difflib
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from turnback.protocol.checks import ScriptInfo
from turnback.protocol.errors import TurnbackError
from turnbackd.checks.manifest import Check
from turnbackd.checks.records import TrustedScript
from turnbackd.checks.scripts import CheckScript, scripts_of
from turnbackd.shell.places import Places
from turnbackd.shell.runners.project import read_text
from turnbackd.storage.entries import Digest


def pinned(scripts: Sequence[CheckScript], root: str) -> list[TrustedScript]:
    def file_digest(path: str) -> str:
        with suppress(OSError):
            return hashlib.sha256(Path(root, path).read_bytes()).hexdigest()
        return ""

    return [
        TrustedScript(each.check, each.path, each.name, each.digest, file_digest(each.path))
        for each in scripts
    ]


def changed_scripts(
    scripts: Sequence[CheckScript], trusted: Sequence[TrustedScript] | None
) -> list[CheckScript | TrustedScript]:
    """Those that are new or edited, and then those that are no longer run."""
    if trusted is None:
        return []
    known, present = {each.digest for each in trusted}, {each.digest for each in scripts}
    return [
        *(each for each in scripts if each.digest not in known),
        *(each for each in trusted if each.digest not in present),
    ]


def script_infos(
    checks: Sequence[Check],
    scripts: Sequence[CheckScript],
    trusted: Sequence[TrustedScript] | None,
    places: Places,
    read_stored: Callable[[Digest], bytes],
) -> Iterator[ScriptInfo]:
    """Each script, with its difference from the trusted one. The journal has no text, but the store may."""
    files = {each.path: each.file for each in trusted or ()}

    def as_trusted(path: str) -> str | None:
        if digest := files.get(places.relative(path)):
            with suppress(TurnbackError):
                return (
                    read_stored(Digest(digest)).decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
                )
        return read_text(path)

    changed = {(each.check, each.path, each.name) for each in changed_scripts(scripts, trusted)}
    known = {each.digest for each in trusted or ()}
    earlier = scripts_of(checks, places, as_trusted) if changed else []
    before = {each[:3]: each.text for each in earlier if each.digest in known}
    after = {each[:3]: each.text for each in scripts}
    for key in dict.fromkeys([*after, *sorted(changed)]):
        old, new = (_readable(texts.get(key, "")) for texts in (before, after))
        lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[2:]
        check, path, name = key
        difference = "\n".join(lines) if key in changed else None
        yield ScriptInfo(check=check, path=path, name=name, text=new, difference=difference)


def _readable(text: str) -> str:
    return text.encode(errors="replace").decode()
