import json

import pytest

from tests.support.checks import MANIFEST, manifest
from turnback import TurnbackError
from turnbackd.checks.globs import Globs
from turnbackd.checks.manifest import read_manifest
from turnbackd.checks.proposal import as_toml, propose

JEV = ".pi/jev-verification.json"
UNIT = {"id": "unit", "description": "Unit tests", "command": "pytest -q", "files": ["src/**/*.py"]}
TEXTS = {MANIFEST: manifest(unit=UNIT), JEV: json.dumps({"version": 1, "checks": [UNIT]}, indent=2)}


def save(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return str(root)


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, name, bom, newline):
    (check,) = read_manifest(save(tmp_path, {name: bom + TEXTS[name].replace("\n", newline)})).checks
    assert (check.id, check.command, check.files) == ("unit", "pytest -q", ("src/**/*.py",))


def test_our_own_file_comes_first_and_another_tools_keys_are_let_be(tmp_path):
    save(tmp_path, {JEV: json.dumps({"version": 1, "x": 1, "checks": [UNIT | {"y": 2, "files": None}]})})
    assert read_manifest(str(tmp_path)).path == JEV
    assert read_manifest(save(tmp_path, {MANIFEST: ""})).path == MANIFEST


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        (MANIFEST, manifest(a="x", b="y") + manifest(a="z"), "check 3 ('a'): duplicate id: check 1"),
        (MANIFEST, manifest(a="x", lint={}), "check 2 ('lint'): `command` is missing"),
        (MANIFEST, manifest(a="  "), "check 1 ('a'): `command` is missing"),
        (MANIFEST, '[[checks]]\ncommand = "x"', "check 1: `id` is missing"),
        (MANIFEST, manifest(a={"comand": "x"}), "did you mean `command`?"),
        (
            MANIFEST,
            manifest(a={"command": "x", "files": "src"}),
            "expected a list, got a string - at `files`",
        ),
        (MANIFEST, manifest(a={"command": "x", "files": ["../b"]}), "leaves the workspace"),
        (MANIFEST, manifest(a={"command": "x", "files": [""]}), "can match nothing"),
        (MANIFEST, manifest(a={"command": "x", "files": ["{a,b}" * 40]}), "alternatives"),
        (MANIFEST, manifest(all="x"), "choose another id"),
        (MANIFEST, manifest(**{"--help": "x"}), "must be one word"),
        (MANIFEST, '[checks]\nid = "a"', "start each with [[checks]]"),
        (MANIFEST, '[[check]]\nid = "a"', "did you mean `checks`?"),
        (MANIFEST, "[[checks]]\nid = unit", "line 2"),
        (MANIFEST, TEXTS[MANIFEST].encode("utf-16"), "is not UTF-8"),
        (MANIFEST, manifest(**{f"c{n}": "x" for n in range(101)}), "the limit is 100"),
        (JEV, '{"version": 2}', "`version` must be 1"),
        (JEV, "[]", "must be an object"),
        (JEV, '{"checks": ["pytest"]}', "check 1: must be a table"),
        (JEV, '{"checks": [{"id": "a", "command": "\\ud800"}]}', "check 1 ('a')"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_is_named(tmp_path, name, content, complaint):
    with pytest.raises(TurnbackError) as raised:
        read_manifest(save(tmp_path, {name: content}))
    assert raised.value.message.startswith(name)
    assert complaint in raised.value.message


@pytest.mark.parametrize(
    ("globs", "matching", "other"),
    [
        ([], "a src/b", ".turnback/checks.toml /etc/hosts"),
        (["src/**/*.py"], "src/a.py src/x/y/a.py", "a.py src/a.txt lib/src/a.py"),
        (["**/*.{ts,tsx}"], "a.ts x/a.tsx", "a.js"),
        (["./src"], "src/a src/b/c", "lib/src/a"),
        (["src/**", "!src/gen/**"], "src/a", "src/gen/a src/gen/b/c"),
        (["!docs/", "!*.md"], "a.py", "docs/a.py x/b.md"),
        (["."], "a b/c", ""),
    ],
)
def test_globs(globs, matching, other):
    for matcher in (Globs(globs), Globs(globs).as_inputs()):
        assert list(filter(matcher.match, f"{matching} {other}".split())) == matching.split()


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"tests/test_a.py": ""}, ["pytest -q"]),
        (
            {"pyproject.toml": "[tool.pytest]\n[tool.ruff]", "uv.lock": 'name = "pytest"\nname = "ruff"'},
            ["uv run pytest -q", "uv run ruff check ."],
        ),
        ({"package.json": '\ufeff{"scripts": {"test": "jest", "lint": "x"}}'}, ["npm test", "npm run lint"]),
        ({"package.json": '{"scripts": {"test": "vitest"}}', "pnpm-lock.yaml": ""}, ["pnpm test"]),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'}, []),
        ({"package.json": "[1"}, []),
        ({"go.mod": ""}, ["go test ./...", "go vet ./..."]),
        ({"Cargo.toml": "", "Makefile": "test:\r\n\tx\r\nlint: a\r\n"}, ["cargo test", "make lint"]),
        ({"Makefile": "test := 1\ncheck:\n"}, ["make check"]),
    ],
)
def test_a_proposal_is_a_manifest_of_the_tools_that_are_there(tmp_path, files, commands):
    save(tmp_path, files)
    path = install(tmp_path / "bin", "pytest", "uv", "npm", "pnpm", "go", "cargo", "make")
    proposed = read_manifest(save(tmp_path, {MANIFEST: as_toml(*propose(tmp_path, path))}))
    assert [check.command for check in proposed.checks] == commands


def install(folder, *programs):
    folder.mkdir(parents=True)
    for name in programs:
        (folder / name).touch(0o755)
    return str(folder)


def test_what_cannot_run_here_is_left_out_and_named(tmp_path):
    package = '{"scripts": {"test": "jest"}, "devDependencies": {"jest": "1"}}'
    settings = "[tool.pytest]\n[tool.ruff]\n[tool.mypy]"
    save(tmp_path, {"pyproject.toml": settings, "package.json": package, "Makefile": "typecheck:\ntest:\n"})
    install(tmp_path / ".venv/bin", "pytest")
    checks, left_out = propose(tmp_path, install(tmp_path / "bin", "ruff", "npm", "make"))
    assert [check.command for check in checks] == [".venv/bin/pytest -q", "ruff check .", "make typecheck"]
    assert left_out == {"mypy": "mypy is not installed", "npm-test": "`npm install` has not been run"}
