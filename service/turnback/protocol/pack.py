"""How a pack is signed, and checked: an in-toto Statement v1 in a DSSE envelope, with Ed25519."""

import base64
import hashlib
import json
import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from turnback.protocol import content as _content

ENVELOPE_FILE, PACK_FILES = _content.ENVELOPE_FILE, _content.PACK_FILES
_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
_PREDICATE_TYPE = "urn:turnback:evidence-pack:v1"
# Far more than any file of a pack can come to.
_LARGEST_FILE = 16 * 1024 * 1024


class Inspection(NamedTuple):
    # Empty if the pack is as it was signed.
    faults: list[str]
    # Of the key that signed it. These two are set only if the signature holds.
    key_id: str | None = None
    predicate: dict[str, Any] | None = None


def key_id(key: Ed25519PublicKey) -> str:
    """As securesystemslib derives it."""
    described = {
        "keytype": "ed25519",
        "keyval": {"public": key.public_bytes_raw().hex()},
        "scheme": "ed25519",
    }
    return hashlib.sha256(_compact(described)).hexdigest()


def seal(files: Mapping[str, bytes], predicate: Mapping[str, Any], key: Ed25519PrivateKey) -> bytes:
    """The content of the envelope's file."""
    statement = {
        "_type": _STATEMENT_TYPE,
        "subject": [
            {"name": name, "digest": {"sha256": hashlib.sha256(content).hexdigest()}}
            for name, content in sorted(files.items())
        ],
        "predicateType": _PREDICATE_TYPE,
        "predicate": {**predicate, "public_key": key.public_key().public_bytes_raw().hex()},
    }
    payload = _compact(statement)
    return _envelope(payload, key.sign(_signed_bytes(payload)), key.public_key())


def is_litter(name: str) -> bool:
    """Whether a file manager leaves a file of this name in any folder that it shows."""
    return name in (".DS_Store", "Thumbs.db", "desktop.ini", ".directory") or (
        name[:2] == "._" and name[2:] in PACK_FILES
    )


def read_pack(folder: Path) -> dict[str, bytes | None]:
    """None for what is no file of a pack: a link, a folder, a FIFO, something huge or another name."""
    files: dict[str, bytes | None] = {}
    for name in sorted(os.listdir(folder)):
        status = os.lstat(folder / name)
        if is_litter(name) and stat.S_ISREG(status.st_mode):
            continue
        fits = name in PACK_FILES and stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_FILE
        files[name] = (folder / name).read_bytes() if fits else None
    return files


def inspect(
    files: Mapping[str, bytes | None], expected: Ed25519PublicKey | None = None, *others: Ed25519PublicKey
) -> Inspection:
    """It may be signed with any of the keys given."""
    # A pack is written with LF alone, and git may check it out with CRLF.
    files = {name: found and found.replace(b"\r\n", b"\n") for name, found in files.items()}
    content = files.get(ENVELOPE_FILE)
    if content is None:
        return Inspection([f"{ENVELOPE_FILE} is missing, so nothing is signed"])
    try:
        envelope = json.loads(content)
        payload, signature = map(base64.b64decode, (envelope["payload"], envelope["signatures"][0]["sig"]))
        statement = json.loads(payload)
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(statement["predicate"]["public_key"]))
        key.verify(signature, _signed_bytes(payload))
        digests = {str(subject["name"]): subject["digest"]["sha256"] for subject in statement["subject"]}
        kind = statement["_type"], statement["predicateType"]
    except (InvalidSignature, ValueError, LookupError, TypeError, RecursionError):
        return Inspection([f"{ENVELOPE_FILE} was changed: its signature does not hold"])
    faults = []
    if expected and key_id(key) not in map(key_id, (expected, *others)):
        wanted = f"any of the {len(others) + 1} given" if others else key_id(expected)[:16]
        faults.append(f"it is signed with the key {key_id(key)[:16]}, not with {wanted}")
    if kind != (_STATEMENT_TYPE, _PREDICATE_TYPE):
        faults.append("its statement is of a kind that this version of Turnback does not know")
    # The signature covers only the payload, so the rest of the file must be exactly as we would write it.
    if content != _envelope(payload, signature, key):
        faults.append(f"{ENVELOPE_FILE} was changed")
    for name in sorted({*files, *digests, *PACK_FILES} - {ENVELOPE_FILE}):
        if name not in files:
            faults.append(f"{name} is missing")
        elif name not in digests:
            faults.append(f"{name} was added")
        elif (found := files[name]) is None or hashlib.sha256(found).hexdigest() != digests[name]:
            faults.append(f"{name} was changed")
    return Inspection(faults, key_id(key), statement["predicate"])


def _signed_bytes(payload: bytes) -> bytes:
    return b"DSSEv1 %d %b %d %b" % (len(_PAYLOAD_TYPE), _PAYLOAD_TYPE.encode(), len(payload), payload)


def _envelope(payload: bytes, signature: bytes, key: Ed25519PublicKey) -> bytes:
    envelope = {
        "payload": base64.b64encode(payload).decode(),
        "payloadType": _PAYLOAD_TYPE,
        "signatures": [{"keyid": key_id(key), "sig": base64.b64encode(signature).decode()}],
    }
    return _compact(envelope) + b"\n"


def _compact(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
