from pathlib import Path
from typing import TYPE_CHECKING

import click

from turnback.cli.command import PATH, Section, command
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines, Styled
from turnback.protocol.errors import ErrorKind, TurnbackError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

_LISTED_FAULTS = 20
_LARGEST_KEY = 64 * 1024


@command(Section.CHECK, examples={"turnback verify-pack pack --key author.pem": "in a reviewer's CI"})
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--key", metavar="FILE", type=PATH, help="The author's `public-key`.")
def verify_pack(app: Invocation, folder: str, key: str | None) -> None:
    """Check that an evidence pack is unchanged.

    Needs no daemon and no workspace. Exits 4 if a file was changed, added or removed.
    """
    from turnback.protocol.pack import inspect, read_pack  # `--help` should not wait for cryptography.

    expected = None if key is None else _read_key(app.path(key))
    faults, key_id, predicate = inspect(read_pack(Path(app.path(folder))), expected)
    signed = predicate if predicate and not faults else {}
    result = {
        "ok": not faults,
        "key_checked": expected is not None,
        "key_id": key_id,
        "lineage_id": signed.get("lineage_id"),
        "final_status": signed.get("final_status"),
        "faults": faults[:_LISTED_FAULTS],
    }
    verdict = f"{signed.get('lineage_id')}: {signed.get('final_status')}"
    if faults:
        lines = [
            f"{folder} is not the pack that was signed:",
            *(f"  {each}" for each in faults[:_LISTED_FAULTS]),
        ]
        raise TurnbackError(
            ErrorKind.GATE, "\n".join(lines), "ask its author to export it again", report=result
        )
    app.emit(result, lambda _: [*_lines(str(key_id)[:16], expected is not None), verdict])


def _read_key(file: str) -> "Ed25519PublicKey":
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    with open(file, "rb") as opened:
        content = opened.read(_LARGEST_KEY)
    try:
        key = load_pem_public_key(content.decode("utf-8-sig").encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        message = f"{file} is not an Ed25519 public key in PEM form, saved as UTF-8"
        raise TurnbackError(
            ErrorKind.FAILED, message, "the pack's author prints it with `turnback public-key`"
        )
    return key


def _lines(key: str, is_checked: bool) -> Lines:
    if is_checked:
        yield [Styled("ok", "green"), f": unchanged since it was signed with the key {key}"]
    else:
        yield [Styled("ok", "yellow"), f": self-consistent, and signed with the key {key}"]
        yield "Anyone can sign a pack. Only `--key FILE` shows who signed this one."
