"""Dependencies that were added, removed or given another version."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from typing import Any

from turnbackd.audit.edits import Edit, Texts
from turnbackd.audit.rule import ChangeRule, Example, Hit
from turnbackd.text.amounts import listed
from turnbackd.text.words import words_in

RULE = ChangeRule(
    id="dependency-changed",
    title="A change of dependencies",
    severity="low",
    reason="The project now depends on other packages or versions. A lock file's change is `info`.",
    advice="Check that each new package is the one that was meant, and is needed.",
    matches=(
        Example(
            "a package is added", {"package.json": "{}"}, {"package.json": '{"dependencies": {"a": "1"}}'}
        ),
        Example("a version changes", {"requirements.txt": "a==1\n"}, {"requirements.txt": "a==2\n"}),
        Example("a Python project gains one", {}, {"pyproject.toml": '[project]\ndependencies = ["a>=1"]\n'}),
        Example("a crate is removed", {"Cargo.toml": '[dependencies]\na = "1"\n'}, {"Cargo.toml": ""}),
        Example("a Go module is added", {"go.mod": "go 1.22\n"}, {"go.mod": "require a.io/b v1.0.0\n"}),
    ),
    passes=(
        Example(
            "the project's own version changes",
            {"package.json": '{"version": "1"}'},
            {"package.json": '{"version": "2"}'},
        ),
        Example("a comment is added", {"requirements.txt": "a\n"}, {"requirements.txt": "# why\na\n"}),
    ),
)

# Each package, and how it is asked for.
Dependencies = dict[str, str]

_LOCK_FILE = re.compile(
    r"(?:package|pnpm)-lock\.(?:json|yaml)|npm-shrinkwrap\.json|bun\.lockb?|go\.sum|(?:yarn|uv|poetry|pdm"
    r"|Pipfile|Cargo|Gemfile|composer|deno)\.lock"
)
_DEPENDENCY_KEY = re.compile(
    r"(?i).*dependencies|dependency-groups|requires?(?:-dev)?|(?:dev-)?packages|overrides|resolutions"
)
_REQUIREMENT = re.compile(r"(?m)^[ \t]*((?:-[ei] |--[\w-]+[ =])?\w[\w.:/+-]*)([^#\n\\]*)")


def check(edit: Edit, texts: Texts) -> Iterator[Hit]:
    if _LOCK_FILE.fullmatch(edit.name) and edit.before != edit.after:
        yield RULE.hit(f"{edit.verb} a lock file", "info", path=edit.path, content=edit.content)
    read = next((read for pattern, read in _MANIFESTS if pattern.search(edit.path)), None)
    if read is None or edit.ignored:
        return
    try:
        old, new = (read(text) if text.strip() else {} for text in texts)
    except (ValueError, RecursionError):
        yield RULE.hit("changes a manifest that does not parse", path=edit.path, content=edit.content)
        return
    changed = [name for name in new if name in old and old[name] != new[name]]
    groups = {
        "adds": sorted(new.keys() - old),
        "removes": sorted(old.keys() - new),
        "changes": sorted(changed),
    }
    if message := "; ".join(f"{verb} {listed(names)}" for verb, names in groups.items() if names):
        content = repr(sorted(old.items() ^ new.items()))
        yield RULE.hit(message, path=edit.path, content=content)


def is_only_reformatted(path: str, one: str, other: str) -> bool:
    """For two versions of a manifest or a lock file."""
    read = next((read for pattern, read in _MANIFESTS if pattern.search(path)), None)
    try:
        if read is None:
            return "".join(one.split()) == "".join(other.split())
        return read(one) == read(other) and words_in(one.encode()) == words_in(other.encode())
    except (ValueError, RecursionError):
        return False


def _requirements(text: str) -> Dependencies:
    return {name: "".join(version.split()) for name, version in _REQUIREMENT.findall(text)}


def _in_document(value: Any, *, inside: bool = False) -> Dependencies:
    found: Dependencies = {}
    if isinstance(value, list) and inside:
        return _requirements("\n".join(item for item in value if isinstance(item, str)))
    if isinstance(value, dict):
        for key, item in value.items():
            if inside and not isinstance(item, list):
                found[key] = repr(item)
            else:
                found |= _in_document(item, inside=inside or bool(_DEPENDENCY_KEY.fullmatch(key)))
    return found


def _by_pattern(pattern: str) -> Callable[[str], Dependencies]:
    return lambda text: dict(re.findall(pattern, text, re.MULTILINE))


_MANIFESTS: list[tuple[re.Pattern[str], Callable[[str], Dependencies]]] = [
    (re.compile(f"(?:^|/)(?:{name})$"), read)
    for name, read in {
        r"package\.json|composer\.json": lambda text: _in_document(json.loads(text)),
        r"pyproject\.toml|Cargo\.toml|Pipfile": lambda text: _in_document(tomllib.loads(text)),
        r"(?:[\w-]*requirements|constraints)(?:[\w.-]*|/[\w.-]+)\.(?:txt|in)": _requirements,
        r"go\.mod": _by_pattern(r"^(?:require|replace)?[ \t]+(\S+) ((?:v\d|=>)[^/\n]*)"),
        r"Gemfile": _by_pattern(r"""^[ \t]*gem ["']([^"']+)["']([^#\n]*)"""),
        r"build\.gradle(?:\.kts)?": _by_pattern(r"""["']([\w.-]+:[\w.-]+):([^"'\n]+)["']"""),
        r"pom\.xml": _by_pattern(
            r"<dependency>\s*<groupId>[^<]*</groupId>\s*<artifactId>([^<]*)</artifactId>\s*(<version>[^<]*)?"
        ),
    }.items()
]
