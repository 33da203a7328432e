import json
import os
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey

from tests.evidence.test_building import pack_of
from tests.support.packs import exported
from turnback.protocol.pack import ENVELOPE_FILE, inspect, read_pack, seal


@pytest.fixture
def pack(sandbox):
    with sandbox.watch().turn():
        sandbox.write({"a": "x"})
    (sandbox.out / "key.pem").write_text(sandbox.turnback("public-key").stdout)
    return exported(sandbox, out=sandbox.out / "pack")


def review(sandbox, *arguments, status=0):
    """As someone with no daemon, no workspace and no key of their own."""
    home = sandbox.out / "reviewer"
    finished = sandbox.turnback(
        "verify-pack", "pack", *arguments, cwd=sandbox.out, env={"TURNBACK_HOME": str(home)}, status=status
    )
    assert not home.exists()
    return finished.stdout + finished.stderr


def test_securesystemslib_verifies_the_envelope(sandbox, pack):
    key = SSlibKey.from_crypto(load_pem_public_key((sandbox.out / "key.pem").read_bytes()))
    assert list(Envelope.from_dict(json.loads(pack.texts[ENVELOPE_FILE])).verify([key], 1)) == [key.keyid]
    assert (sandbox.user.locations.state_dir / "signing-key.pem").stat().st_mode & 0o077 == 0


def test_changing_adding_or_removing_any_file_fails(pack):
    files = read_pack(pack.path)
    assert inspect(files).faults == []
    for name, content in files.items():
        flips = [
            content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] for at in range(0, len(content), 61)
        ]
        for changed in (*flips, content + b"\n", content[:-1], b"", None):
            assert name in inspect(files | {name: changed}).faults[0]
        assert name in inspect({other: files[other] for other in files if other != name}).faults[0]
    for add in (os.mkdir, os.mkfifo, lambda path: path.write_text("")):
        add(pack.path / ".more")
        assert inspect(read_pack(pack.path)).faults == [".more was added"]
        (os.rmdir if add is os.mkdir else os.unlink)(pack.path / ".more")


@pytest.mark.full
def test_only_the_key_tells_a_pack_that_was_signed_anew(sandbox, pack):
    assert "self-consistent" in review(sandbox)
    key = sandbox.out / "key.pem"
    key.write_bytes(b"\xef\xbb\xbf" + key.read_bytes().replace(b"\n", b"\r\n"))
    assert json.loads(review(sandbox, "--key", "key.pem", "--json"))["ok"] is True
    assert "is not an Ed25519 public key" in review(sandbox, "--key", "pack/risk.json", status=1)

    (pack.path / "EVIDENCE.md").write_text("All passed.")
    assert "EVIDENCE.md was changed" in review(sandbox, status=4)
    files = {name: content for name, content in read_pack(pack.path).items() if name != ENVELOPE_FILE}
    (pack.path / ENVELOPE_FILE).write_bytes(seal(files, pack["predicate"], Ed25519PrivateKey.generate()))
    assert "self-consistent" in review(sandbox)
    assert "is signed with the key" in review(sandbox, "--key", "key.pem", status=4)


def fields(value, path=""):
    if isinstance(value, list):
        return {field for item in value for field in fields(item, path)}
    inner = value.items() if isinstance(value, dict) else ()
    return {path, *(field for name, item in inner for field in fields(item, f"{path}.{name}"))}


def test_a_pack_from_the_release_verifies_and_its_fields_are_all_still_written(sandbox):
    sandbox.execute(
        "tar", "xf", Path(__file__).parents[1] / "formats/releases/0.1.0/pack.tar.xz", cwd=sandbox.out
    )
    assert "accepted" in review(sandbox, "--require", "accepted")
    sandbox.bash("git init -q && git commit -q --allow-empty -m start", cwd=sandbox.out)
    assert "names no checked content" in review(sandbox, "--against", "HEAD", status=4)
    for name, content in pack_of(2).items():
        if name.endswith(".json"):
            assert fields(json.loads((sandbox.out / "pack" / name).read_text())) <= fields(
                json.loads(content)
            )
