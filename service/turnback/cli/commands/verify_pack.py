import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from turnback.cli.clone import Clone, Comparison
from turnback.cli.command import PATH, Section, command
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines, Styled
from turnback.display.words import one_line, plural
from turnback.protocol.base import readable
from turnback.protocol.content import Content
from turnback.protocol.errors import ErrorKind, TurnbackError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

_LISTED_FAULTS = 20
_LISTED_FILES = 1000
_LARGEST_KEY_FILE = 1024 * 1024
_PEM_START = "-----BEGIN"
_PEM = re.compile(r"-----BEGIN PUBLIC KEY-----[\w+/=\s]*-----END PUBLIC KEY-----", re.ASCII)


@command(
    Section.CHECK,
    examples={
        "turnback verify-pack pack --key author.pem": "is it unchanged, and the author's?",
        "turnback verify-pack pack --key team.pem --against HEAD --require accepted": "in CI",
    },
)
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--key", metavar="FILE", type=PATH, help="The `public-key` of each who may have signed.")
@click.option("--against", metavar="REV", help="This commit must hold what the checks passed on.")
@click.option("--require", type=click.Choice(["accepted"]), help="The verdict must be this.")
def verify_pack(
    app: Invocation, folder: str, key: str | None, against: str | None, require: str | None
) -> None:
    """Check that an evidence pack is unchanged, and is about a commit.

    Needs no daemon and no workspace. Exits 4 if a file of the pack was changed, added or removed, or if
    `--key`, `--against` or `--require` is not met.
    """
    from turnback.protocol.pack import inspect, read_pack  # `--help` should not wait for cryptography.

    keys = [] if key is None else _read_keys(app.path(key))
    clone = Clone(app.directory)
    commit = None if against is None else clone.commit(against)
    faults, key_id, predicate = inspect(read_pack(Path(app.path(folder))), *keys)
    signed = predicate if predicate and not faults else {}
    content = _content_of(signed) if commit else None
    found = clone.compare(content, commit) if content and commit else None
    if signed and commit:
        faults += _content_faults(content, found)
    if signed and require not in (None, signed.get("final_status")):
        faults.insert(0, f"its verdict is {signed.get('final_status')}, not {require}")
    result = {
        "ok": not faults,
        "key_checked": bool(keys),
        "key_id": key_id,
        "lineage_id": signed.get("lineage_id"),
        "final_status": signed.get("final_status"),
        "title": signed.get("title"),
        "commit": signed.get("commit"),
        "agents": signed.get("agents", []),
        "against": commit,
        "differing": list(map(readable, found.differing[:_LISTED_FILES])) if found else [],
        "unrelated": list(map(readable, found.unrelated[:_LISTED_FILES])) if found else [],
        "faults": faults[:_LISTED_FAULTS],
    }
    if faults:
        what = "does not prove what was asked" if signed else "is not the pack that was signed"
        lines = [f"{folder} {what}:", *(f"  {one_line(each, 300)}" for each in faults[:_LISTED_FAULTS])]
        lines += [f"  and {len(faults) - _LISTED_FAULTS:,} more"] if faults[_LISTED_FAULTS:] else []
        hint = f"ask its author to {'verify the work and ' if signed else ''}export it again"
        raise TurnbackError(ErrorKind.GATE, "\n".join(lines), hint, report=result)
    app.emit(result, lambda _: _lines(signed, str(key_id)[:16], bool(keys), found))


def _content_of(signed: dict[str, Any]) -> Content | None:
    try:
        return msgspec.convert(signed.get("content"), Content)
    except msgspec.ValidationError:
        return None


def _content_faults(content: Content | None, found: Comparison | None) -> Iterator[str]:
    if content is None or found is None:
        yield "it names no checked content to compare; `turnback export main..HEAD` writes a pack that does"
        return
    if not content.checks_passed:
        yield "no checks, or not all of them, have passed on its content"
    yield from (f"{readable(path)} differs in {found.commit[:12]}" for path in found.differing)
    if not (found.is_same or found.differing):
        yield f"{found.commit[:12]} holds other content; a clone with the whole history can name the files"


def _read_keys(file: str) -> "list[Ed25519PublicKey]":
    """Text between the keys, such as their owners' names, is skipped. So is a line that starts with `#`."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    def refusal(why: str) -> TurnbackError:
        hint = "each author prints theirs with `turnback public-key`"
        return TurnbackError(ErrorKind.FAILED, f"{file} {why}", hint)

    with open(file, "rb") as opened:
        content = opened.read(_LARGEST_KEY_FILE + 1)
    if len(content) > _LARGEST_KEY_FILE:
        raise refusal("is over 1 MiB, which no file of keys is")
    lines = (line.strip() for line in content.decode("utf-8-sig", "replace").splitlines())
    text = "\n".join(line for line in lines if line and not line.startswith("#"))
    try:
        loaded = [load_pem_public_key(block.encode()) for block in _PEM.findall(text)]
    except (ValueError, UnsupportedAlgorithm):
        loaded = []
    keys = [key for key in loaded if isinstance(key, Ed25519PublicKey)]
    if not keys or len(keys) != text.count(_PEM_START):
        what = "holds something that is" if text.count(_PEM_START) > 1 else "is"
        raise refusal(f"{what} not an Ed25519 public key in PEM form, saved as UTF-8")
    return keys


def _lines(signed: dict[str, Any], key: str, is_checked: bool, found: Comparison | None) -> Lines:
    if is_checked:
        yield [Styled("ok", "green"), f": unchanged since it was signed with the key {key}"]
    else:
        yield [Styled("ok", "yellow"), f": self-consistent, and signed with the key {key}"]
        yield "Anyone can sign a pack. Only `--key FILE` shows who signed this one."
    if found:
        yield [Styled("ok", "green"), f": {found.commit[:12]} holds the content that the checks passed on"]
    if found and found.unrelated:
        names = one_line(readable(", ".join(found.unrelated)), 200)
        yield f"It differs in {plural(len(found.unrelated), 'file')} that the pack does not cover: {names}"
    if agents := signed.get("agents"):
        yield f"Agents: {one_line(', '.join(map(str, agents)), 200)}"
    yield f"{signed.get('lineage_id')}: {signed.get('final_status')}"
