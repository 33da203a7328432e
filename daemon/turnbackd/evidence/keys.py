"""The user's signing key. It is made on first use, and never leaves the state folder."""

import threading

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
)

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.recording.shared import Shared
from turnbackd.storage.disk import trying_to

_making = threading.Lock()


def signing_key(shared: Shared) -> Ed25519PrivateKey:
    file = shared.locations.state_dir / "signing-key.pem"
    with _making, trying_to(f"use the signing key {file}"):
        if not file.exists():
            made = Ed25519PrivateKey.generate()
            shared.disk.replace_durably(
                file, made.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            )
        content = file.read_bytes()
    try:
        key = load_pem_private_key(content, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        hint = "restore it from a backup, or delete it and give reviewers your new `turnback public-key`"
        raise TurnbackError(ErrorKind.DAMAGED, f"{file} is not an unencrypted Ed25519 key", hint)
    return key


def public_pem(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
