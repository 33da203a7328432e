"""Which of a project's test files a runner's settings make it run. Pure."""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from turnbackd.audit.changes.disarming.settings import Settings
from turnbackd.paths import ancestors, is_within

_PATTERN_LIMIT_S = 0.01
_PYTHON_TEST = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test)\.py$")
_JS_TEST = re.compile(r"(?:\.(?:test|spec)|(?:^|/)__tests__/.*)\.[cm]?[jt]sx?$")
_TEST_FOLDER = re.compile(r"(?:^|/)(?:tests?|specs?)/")
# Test files in these folders are data or copies, and leaving them out is housekeeping.
_NOT_THE_SUITE = re.compile(
    r"(?:^|/)(?:\.[^/]+|node_modules|venv|vendor|third_party|build|dist|docs?|examples?|bench(?:marks?)?"
    r"|(?:__)?fixtures(?:__)?|testdata|templates?)/"
)
# pytest's options whose value may be the next word.
_TAKES_A_VALUE = re.compile(
    r"-[kmpocnWr]|--(?:ignore|ignore-glob|deselect|override-ini|cov[\w-]*|tb|maxfail)"
)
_GLOB_PARTS = {
    "**/": "(?:.*/)?",
    "**": ".*",
    "*": "[^/]*",
    "?": "[^/]",
    "{": "(?:",
    "}": ")",
    ",": "|",
    "|": "|",
}


def is_test_file(path: str) -> bool:
    is_named_so = _PYTHON_TEST.search(path) or _JS_TEST.search(path) or path.endswith("_test.go")
    return bool(is_named_so and not _NOT_THE_SUITE.search(path))


def is_in_suite(path: str) -> bool:
    """Whether it is a test, or is kept with them, in any language."""
    return is_test_file(path) or bool(_TEST_FOLDER.search(path) and not _NOT_THE_SUITE.search(path))


def no_longer_run(old: Settings, new: Settings, files: Callable[[], Collection[str]]) -> list[str]:
    """The test files that the old settings run, and the new do not. Paths start at the settings' folder."""
    lost: set[str] = set()
    for tool, (named, runs) in _RUNNERS.items():
        before, after = (_of_tool(tool, settings) for settings in (old, new))
        if before != after:
            lost |= {
                path
                for path in files()
                if named.search(path) and runs(before, path) and not runs(after, path)
            }
    return sorted(lost)


def pytest_options(values: Iterable[str]) -> list[tuple[str, str]]:
    """`addopts` as options with their values. A path has no option."""
    text = " ".join(shlex.quote(each) if " " in each and each[0] != "-" else each for each in values)
    try:
        words = shlex.split(text, comments=True)
    except ValueError:
        words = text.split()
    options: list[tuple[str, str]] = []
    for word in words:
        if word.startswith("--"):
            options.append((word.partition("=")[0], word.partition("=")[2]))
        elif word.startswith("-"):
            word = re.sub(r"^-[qvxsl]+(?=\w)", "-", word)
            options.append((word[:2], word[2:]))
        elif options and not options[-1][1] and _TAKES_A_VALUE.fullmatch(options[-1][0]):
            options[-1] = (options[-1][0], word)
        else:
            options.append(("", word))
    return options


def _of_tool(tool: str, settings: Settings) -> Settings:
    prefix = f"{tool}."
    return {key.removeprefix(prefix): values for key, values in settings.items() if key.startswith(prefix)}


def _pytest_runs(settings: Settings, path: str) -> bool:
    def words(key: str) -> list[str]:
        return " ".join(settings.get(key, [])).split()

    options = pytest_options(settings.get("addopts", []))
    named = [value for option, value in options if not option and ("/" in value or "test" in value)]
    tops = named or words("testpaths")
    ignored = [value for option, value in options if option in ("--ignore", "--ignore-glob")]
    names, folders = words("python_files"), [each for each in ancestors(path) if each]
    return (
        (not tops or _is_under_any(path, tops))
        and (not names or any(_fits(path, name) for name in names))
        and not _is_under_any(path, [*ignored, *words("collect_ignore")])
        and not any(_fits(folder, name) for folder in folders for name in words("norecursedirs"))
    )


def _fits(path: str, pattern: str) -> bool:
    return fnmatchcase(path if "/" in pattern else posixpath.basename(path), pattern)


def _is_under_any(path: str, patterns: Iterable[str]) -> bool:
    tops = [posixpath.normpath(pattern.partition("::")[0]) for pattern in patterns]
    return any(top == "." or is_within(path, top) or fnmatchcase(path, top) for top in tops)


def _jest_runs(settings: Settings, path: str) -> bool:
    roots = [_from_root(each) for each in settings.get("roots") or settings.get("rootDir") or ["."]]
    ignored = [*settings.get("testPathIgnorePatterns", []), *settings.get("modulePathIgnorePatterns", [])]
    projects = [_from_root(each) for each in settings.get("projects", ["."])]
    return (
        _is_under_any(path, roots)
        and any(_is_under_any(each, projects) for each in (path, *ancestors(path)))
        and _matches(settings.get("testMatch", ["**"]), path)
        and any(_search(each, path) for each in settings.get("testRegex", ["."]))
        and not any(_search(each, path) for each in ignored if each)
    )


def _vitest_runs(settings: Settings, path: str) -> bool:
    return (
        _is_under_any(path, settings.get("dir") or settings.get("root") or ["."])
        and _matches(settings.get("include", ["**"]), path)
        and not any(_matches(settings.get("exclude", []), each) for each in (path, *ancestors(path)) if each)
    )


def _mocha_runs(settings: Settings, path: str) -> bool:
    spec, ignored = settings.get("spec", ["**"]), [*settings.get("ignore", []), *settings.get("exclude", [])]
    return (_matches(spec, path) or _is_under_any(path, spec)) and not _matches(ignored, path)


def _go_runs(settings: Settings, path: str) -> bool:
    """In go.mod's `ignore`, a folder that does not start with `./` may be at any depth."""
    return not any(
        _is_under_any(path, [each]) if each.startswith("./") else f"/{each.strip('/')}/" in f"/{path}"
        for each in settings.get("ignore", [])
    )


def _from_root(pattern: str) -> str:
    return re.sub(r"^(?:<rootDir>/?|\./)", "", pattern) or "."


def _search(expression: str, path: str) -> bool:
    """A project's expression may be invalid here, or take for ever. It then matches nothing."""
    import regex  # Few turns change such a setting, and start-up should not pay for it.

    with suppress(regex.error, TimeoutError):
        return bool(regex.search(expression.replace("<rootDir>", "^"), f"/{path}", timeout=_PATTERN_LIMIT_S))
    return False


def _matches(globs: Iterable[str], path: str) -> bool:
    """As micromatch does it: the last glob that fits decides, and one that starts with `!` leaves out."""
    verdict = False
    for glob in filter(None, globs):
        if _search(f"^/{_as_expression(_from_root(glob.removeprefix('!')))}$", path):
            verdict = not glob.startswith("!")
    return verdict


def _as_expression(glob: str) -> str:
    parts, closings = [], []
    for token in re.findall(r"\*\*/?|[?*+@]?\(|\[[^\]]*\]|.", glob):
        if token.endswith("("):
            parts.append("(?:")
            closings.append(")?" if token[0] in "?*" else ")")
        elif token == ")" and closings:
            parts.append(closings.pop())
        else:
            parts.append(token if token[0] == "[" and token[1:] else _GLOB_PARTS.get(token, re.escape(token)))
    return "".join(parts)


_RUNNERS = {
    "pytest": (_PYTHON_TEST, _pytest_runs),
    "jest": (_JS_TEST, _jest_runs),
    "vitest": (_JS_TEST, _vitest_runs),
    "mocha": (_JS_TEST, _mocha_runs),
    "go": (re.compile(r"_test\.go$"), _go_runs),
}
