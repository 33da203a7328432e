"""The file that lists a project's checks."""

import difflib
import hashlib
import json
import os
import tomllib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct

from turnback.protocol.checks import CheckInfo
from turnback.protocol.errors import TurnbackError
from turnbackd.checks.globs import Globs
from turnbackd.paths.small_files import read_regular
from turnbackd.settings.document import MAX_FILE_BYTES, bad_config, in_toml_words
from turnbackd.settings.model import Seconds, Verification
from turnbackd.text.secrets import redact

# The first that exists is the manifest.
MANIFEST_FILES = (".turnback/checks.toml", ".pi/jev-verification.json")
SELECTIONS = ("all", "recommended")
MAX_CHECKS = 100


class Check(Struct, frozen=True, kw_only=True, dict=True):
    id: str
    command: Annotated[str, Meta(max_length=10_000)]
    description: Annotated[str, Meta(max_length=1000)] = ""
    files: Annotated[tuple[Annotated[str, Meta(max_length=1000)], ...], Meta(max_length=200)] = ()
    timeout_s: Seconds | None = None

    @cached_property
    def globs(self) -> Globs:
        return Globs(self.files)

    @property
    def definition(self) -> str:
        """A digest of its command and globs. A result counts only while this is the same."""
        return hashlib.sha256(msgspec.json.encode([self.command, self.files])).hexdigest()[:32]

    def info(self, limits: Verification) -> CheckInfo:
        return CheckInfo(
            id=self.id,
            description=redact(self.description).text,
            command=redact(self.command).text,
            files=list(self.files),
            timeout_s=self.timeout_s or limits.timeout_s,
        )


class Manifest(NamedTuple):
    # Relative to the root.
    path: str
    # Of its bytes.
    fingerprint: str
    checks: tuple[Check, ...]


def find_manifest(root: str) -> str | None:
    return next((name for name in MANIFEST_FILES if os.path.lexists(Path(root, name))), None)


def read_manifest(root: str) -> Manifest | None:
    """It is read once, so the checks are those of the bytes that were fingerprinted."""
    name = find_manifest(root)
    if name is None:
        return None
    is_json = name.endswith(".json")
    try:
        content = read_regular(Path(root, name), limit=MAX_FILE_BYTES)
        text = content.decode("utf-8-sig")
        document = json.loads(text) if is_json else tomllib.loads(text)
    except OSError as error:
        raise _bad(name, f"cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise bad_config(Path(name), "is not UTF-8 text", "save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise _bad(name, f"is not valid {'JSON' if is_json else 'TOML'}: {error}") from error
    try:
        checks = checks_in(document, is_foreign=is_json)
    except ValueError as error:
        raise _bad(name, str(error)) from error
    return Manifest(name, fingerprint_of(name, content), checks)


def fingerprint_of(name: str, content: bytes) -> str:
    return hashlib.sha256(name.encode() + b"\0" + content).hexdigest()


def _bad(name: str, problem: str) -> TurnbackError:
    return bad_config(Path(name), redact(problem, 500).text, "correct the file, then run `turnback trust`")


def checks_in(document: Any, *, is_foreign: bool) -> tuple[Check, ...]:
    """Validates a manifest. Unknown keys are errors, unless the file is another tool's."""
    if not isinstance(document, dict):
        raise ValueError('must be an object, such as {"version": 1, "checks": []}')
    if not is_foreign:
        _refuse_unknown(document, ["checks", "version"])
    if document.get("version", 1) != 1:
        raise ValueError("`version` must be 1")
    entries = document.get("checks", [])
    if not isinstance(entries, list):
        raise ValueError("`checks` must be a list" + ("" if is_foreign else ": start each with [[checks]]"))
    if len(entries) > MAX_CHECKS:
        raise ValueError(f"has {len(entries):,} checks, and the limit is {MAX_CHECKS}")
    checks: list[Check] = []
    for number, entry in enumerate(entries, start=1):
        try:
            check = _check_in(entry, is_foreign=is_foreign)
            if check.id in (ids := [earlier.id for earlier in checks]):
                raise ValueError(f"duplicate id: check {ids.index(check.id) + 1} has it too")
        except (ValueError, msgspec.ValidationError) as error:
            named = f" ({str(entry['id'])[:64]!r})" if isinstance(entry, dict) and "id" in entry else ""
            raise ValueError(f"check {number}{named}: {in_toml_words(error)}") from error
        checks.append(check)
    return tuple(checks)


def _check_in(entry: Any, *, is_foreign: bool) -> Check:
    if not isinstance(entry, dict):
        raise ValueError("must be a table with an `id` and a `command`")
    if not is_foreign:
        _refuse_unknown(entry, list(Check.__struct_fields__))
    for field in ("id", "command"):
        if entry.get(field) is None or not str(entry[field]).strip():
            raise ValueError(f"`{field}` is missing")
    check = msgspec.convert({key: value for key, value in entry.items() if value is not None}, Check)
    is_word = check.id[0].isalnum() and check.id.isprintable() and " " not in check.id
    if not is_word or len(check.id) > 64 or redact(check.id).counts:
        raise ValueError("`id` must be one word of up to 64 characters that starts with a letter or digit")
    if check.id in SELECTIONS:
        raise ValueError(f"`turnback verify {check.id}` has a meaning of its own; choose another id")
    if "\0" in check.command:
        raise ValueError("`command` holds a NUL character")
    # Both raise on what could not be used later: a pattern that fits nothing, or half a surrogate pair.
    _ = check.globs, msgspec.json.encode(check)
    return check


def _refuse_unknown(table: dict[str, Any], known: list[str]) -> None:
    for key in table.keys() - set(known):
        close = difflib.get_close_matches(key, known, n=1)
        advice = f"did you mean `{close[0]}`?" if close else f"the keys here are {', '.join(known)}"
        raise ValueError(f"`{key[:64]}` is not a key; {advice}")
