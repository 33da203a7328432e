"""A first manifest, from the files that a project has. It only reads: nothing is run to find out."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from turnbackd.checks.manifest import Check
from turnbackd.paths.small_files import read_regular

_HEADER = """\
# Commands that verify this project. They run in its root, once you have accepted them with `turnback trust`.
# Add `files = ["src/**", "tests/**"]` to a check, and only changes to those files make it stale.
"""
_EXAMPLE = '\n# [[checks]]\n# id = "unit"\n# description = "Unit tests"\n# command = "./run-tests"\n'
_SCRIPTS = {"test": "Tests", "lint": "Lint", "typecheck": "Types", "type-check": "Types"}
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_DEPENDENCIES = r'"(?:devD|d)ependencies"\s*:\s*\{\s*"'
_LARGEST_FILE = 32 * 2**20
_PYTHON_RUNNERS = {"uv.lock": "uv run ", "poetry.lock": "poetry run "}
_VIRTUAL_ENVIRONMENTS = (".venv/bin/", "venv/bin/")


def propose(root: Path, search_path: str) -> tuple[list[Check], dict[str, str]]:
    """The checks that can run here, and why each of the others cannot."""
    checks: list[Check] = []
    left_out = {}
    for check in (*_python(root, search_path), *_node(root), *_compiled(root), *_make(root)):
        # A Makefile's targets mostly wrap the same tools.
        if check.id.startswith("make-") and any(check.description == each.description for each in checks):
            continue
        if obstacle := _obstacle(check.command, root, search_path):
            left_out[check.id] = obstacle
        else:
            checks.append(check)
    return checks, left_out


def as_toml(checks: Sequence[Check], left_out: Mapping[str, str]) -> str:
    entries = [
        f'\n[[checks]]\nid = "{check.id}"\ndescription = "{check.description}"\ncommand = "{check.command}"\n'
        for check in checks
    ]
    notes = "".join(f"# Left out {name}: {why}.\n" for name, why in left_out.items())
    return _HEADER + notes + ("".join(entries) or _EXAMPLE)


def _obstacle(command: str, root: Path, search_path: str) -> str | None:
    program = command.split()[0]
    if not shutil.which(root / program if "/" in program else program, path=search_path):
        return f"{program} is not installed"
    if program in ("npm", *_NODE_LOCKS.values()) and re.search(_DEPENDENCIES, _text(root / "package.json")):
        installed = (
            folder / name for folder in (root, *root.parents) for name in ("node_modules", ".pnp.cjs")
        )
        return None if any(map(Path.exists, installed)) else f"`{program} install` has not been run"
    return None


def _python(root: Path, search_path: str) -> Iterator[Check]:
    def command(tool: str, arguments: str) -> str:
        """In the project's own environment, if that has the tool."""
        for lock, runner in _PYTHON_RUNNERS.items():
            if f'name = "{tool}"' in _text(root / lock) and not _obstacle(runner, root, search_path):
                return runner + tool + arguments
        own = (folder for folder in _VIRTUAL_ENVIRONMENTS if not _obstacle(folder + tool, root, search_path))
        return next(own, "") + tool + arguments

    settings = "\n".join(_text(root / name) for name in ("pyproject.toml", "setup.cfg", "tox.ini"))
    tests = ("pytest.ini", "conftest.py", "test_*.py", "*_test.py", "test*/test_*.py", "test*/*/test_*.py")
    if "pytest" in settings or _has(root, *tests, "test*/*_test.py"):
        yield Check(id="pytest", description="Tests", command=command("pytest", " -q"))
    if "[tool.ruff" in settings or _has(root, "ruff.toml", ".ruff.toml"):
        yield Check(id="ruff", description="Lint", command=command("ruff", " check ."))
    if re.search(r"\[(tool\.)?mypy\]", settings) or _has(root, "mypy.ini"):
        target = "" if re.search(r"(?m)^(files|packages) *= *\[", settings) else " ."
        yield Check(id="mypy", description="Types", command=command("mypy", target))


def _node(root: Path) -> Iterator[Check]:
    scripts: dict[str, object] = {}
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        scripts = dict(json.loads(_text(root / "package.json"))["scripts"])
    manager = next((name for lock, name in _NODE_LOCKS.items() if (root / lock).exists()), "npm")
    for name, description in _SCRIPTS.items():
        if name in scripts and "no test specified" not in str(scripts[name]):
            verb = "" if name == "test" and manager != "bun" else "run "
            yield Check(id=f"{manager}-{name}", description=description, command=f"{manager} {verb}{name}")


def _compiled(root: Path) -> Iterator[Check]:
    if _has(root, "Cargo.toml"):
        yield Check(id="cargo-test", description="Tests", command="cargo test")
    if _has(root, "go.mod"):
        yield Check(id="go-test", description="Tests", command="go test ./...")
        yield Check(id="go-vet", description="Lint", command="go vet ./...")


def _make(root: Path) -> Iterator[Check]:
    text = "\n".join(_text(root / name) for name in ("GNUmakefile", "Makefile", "makefile"))
    targets = {name for line in re.findall(r"(?m)^(\w[\w .-]*):(?!:?=)", text) for name in line.split()}
    for name, description in (_SCRIPTS | ({} if "test" in targets else {"check": "Tests"})).items():
        if name in targets:
            yield Check(id=f"make-{name}", description=description, command=f"make {name}")


def _has(root: Path, *globs: str) -> bool:
    return any(any(root.glob(glob)) for glob in globs)


def _text(file: Path) -> str:
    with suppress(OSError):
        return read_regular(file, limit=_LARGEST_FILE).decode("utf-8-sig", "replace")
    return ""
