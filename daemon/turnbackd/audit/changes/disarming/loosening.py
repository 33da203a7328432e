"""Changes to a runner's or a linter's settings that let more through. Pure."""

import re
from collections.abc import Iterator

from turnbackd.audit.changes.disarming.selection import pytest_options
from turnbackd.audit.changes.disarming.settings import Settings

_ANY = r".+"
_SOURCE = r"(?:\.(?:\*|py|go|[jt]sx?|\{(?:\w+,)*[jt]s(?:,\w+)*\}))?"
_WHOLE_PROJECT = rf"(?:\./)?(?:\.|\.\*|[*/]+{_SOURCE}|(?:src|lib|app)(?:/[*/]*{_SOURCE})?)"
# The keys, the values that disarm when they are new there, and what they do.
_DISARMING = [
    (r"pytest\.python_(?:functions|classes)", r"(?!test_?\*?$|Test\*?$).+", "narrows the tests"),
    (r"(?:jest|vitest)\.(?:testNamePattern|shard|filter)|mocha\.f?grep", _ANY, "narrows the tests"),
    (
        r"jest\.(?:onlyChanged|onlyFailures|listTests)|vitest\.changed|mocha\.dry-?[rR]un",
        "true",
        "narrows the tests",
    ),
    (
        r"cargo\.(?:(?:lib|bin|test)\.(?:test|harness)|lib\.doctest|package\.autotests)",
        "false",
        "turns tests off",
    ),
    (r"testenv\.ignore_outcome", "true", "turns failures into passes"),
    (
        r"testenv\.set_?env",
        r"(?s).*PYTEST_ADDOPTS[^\n]*[ =]-(?:[km] |-co\b|-deselect).*",
        "narrows the tests",
    ),
    (r"typescript\.exclude", r"(?:\./)?(?:src(?:/[*/]*)?|[*/]+)", "leaves out all of the source"),
    (r"jest\.testFailureExitCode|golangci\.run\.issues-exit-code", "0", "turns failures into passes"),
    (
        r"vitest\.dangerouslyIgnoreUnhandledErrors|.*\.(?:exit-zero|pass-on-failing-test-suite)",
        "true",
        "turns failures into passes",
    ),
    (
        r"jest\.(?:testRunner|runner|testResultsProcessor|testSequencer)|vitest\.runner",
        r"(?:\.|<rootDir>).*",
        "puts the project's own code in the runner's place",
    ),
    (
        r"cargo\.target\..*\.runner|cargo\.alias\.clippy|npm\.settings\.script-shell",
        _ANY,
        "puts another program in the runner's place",
    ),
    (r"mypy\.ignore_errors|typescript\.compilerOptions\.noCheck", "true", "turns the type checker off"),
    (
        r"cargo\.test\.required-features|cargo\.workspace\.exclude",
        r"(?!.*(?:fuzz|bench|example)).+",
        "narrows the tests",
    ),
    (r"coverage\.report\.exclude_(?:lines|also)", r"\.[*+]?|def|return", "leaves out all of the source"),
    (r"pyright\.typeCheckingMode", "off", "turns the type checker off"),
    (r"biome\.linter\.enabled|biome\.linter\.rules\.recommended", "false", "turns the linter off"),
    (
        r"(?:ruff|flake8)\.(?:extend[-_])?ignore|ruff\.(?:extend-)?per-file-ignores\.[*/]+(?:\.py)?",
        "ALL|[EF]",
        "turns a whole family of rules off",
    ),
    (r"pylint\..*disable", "all|[EW]", "turns a whole family of rules off"),
    (
        r"cargo\.(?:workspace\.)?lints\.\w+\.(?:all|warnings|correctness)(?:\.level)?",
        "allow",
        "turns a whole family of rules off",
    ),
    (
        r"(?:ruff|flake8|mypy|pyright)\.(?:extend[-_])?exclude|eslint\.(?:ignores|ignorePatterns)"
        r"|golangci\..*(?:exclude|paths|skip-dirs|exclude-dirs)|coverage\.(?:run|report)\.omit",
        _WHOLE_PROJECT,
        "leaves out all of the source",
    ),
]
# These hold several values in one, in an INI file.
_LISTS = re.compile(r"(?:flake8|pylint|coverage|pytest\.python_)")
_NARROWING_OPTIONS = re.compile(
    r"-[khVc]|-m|--(?:deselect|co|collect-?only|lf|last-failed|sw-skip|setup-only|setup-plan|fixtures\S*|markers"
    r"|version|help|cache-show|no-cov|noconftest|suppress-\S+|exit-zero)"
)
_THRESHOLD = re.compile(
    r"coverage\.report\.fail_under|pylint\..*fail-under|jest\.coverageThreshold\..*|cov-fail-under"
    r"|(?:vitest\.coverage\.(?:thresholds\.)?|nyc\.)(?:lines|branches|functions|statements)"
)
_RULE = re.compile(r"eslint\.(?:.*\.)?rules\..+|biome\.linter\.rules\..+")
_IGNORED_RULES = re.compile(
    r"(?:ruff|flake8)\.(?:extend[-_])?ignore|pylint\..*disable|mypy\.disable_error_code"
)
# Turning off this many rules at once is no longer a decision about each.
_MANY_RULES = 10


def loosenings(old: Settings, new: Settings) -> Iterator[tuple[str, str]]:
    """Each as the key that was changed, and a phrase that says what that does."""
    for key in new:
        for keys, values, effect in _DISARMING:
            if re.fullmatch(keys, key) and not _only_widens(key, old, new):
                gained = sorted(_values(new, key) - _values(old, key))
                if value := next((each for each in gained if re.fullmatch(values, each)), None):
                    yield key, f"{effect} (`{key}` has `{value}`)"
    yield from _narrowing_options(old, new)
    yield from _lowered_thresholds(old, new)
    yield from _rules_turned_off(old, new)
    yield from _crates_left_out(old, new)


def _values(settings: Settings, key: str) -> set[str]:
    values = settings.get(key, [])
    values = re.split(r"[\s,]+", " ".join(values)) if _LISTS.match(key) else values
    return {value.lower() if value in ("True", "False") else value for value in values if value}


def _only_widens(key: str, old: Settings, new: Settings) -> bool:
    """Whether pytest is given more names for tests, and keeps those that it had."""
    names = {value.rstrip("_*") for value in _values(new, key)}
    earlier = {value.rstrip("_*") for value in _values(old, key)} or {"Test" if "classes" in key else "test"}
    return key.startswith("pytest.python_") and earlier <= names


def _narrowing_options(old: Settings, new: Settings) -> Iterator[tuple[str, str]]:
    before, after = (pytest_options(settings.get("pytest.addopts", [])) for settings in (old, new))
    for option, value in after:
        is_override = option in ("-o", "--override-ini") and re.match("python_|testpaths|norecurse", value)
        is_narrowing = _NARROWING_OPTIONS.fullmatch(option) or is_override or "::" in value * (not option)
        if (is_narrowing or (option, value) == ("-p", "no:python")) and (option, value) not in before:
            yield (
                "pytest.addopts",
                f"narrows or skips the tests (`addopts` has `{f'{option} {value}'.strip()}`)",
            )


def _thresholds(settings: Settings) -> dict[str, float]:
    options = dict(pytest_options(settings.get("pytest.addopts", [])))
    found = {key: values[-1] for key, values in settings.items() if _THRESHOLD.fullmatch(key)}
    if "--cov-fail-under" in options:
        found["coverage.report.fail_under"] = options["--cov-fail-under"]
    return {key: float(value) for key, value in found.items() if re.fullmatch(r"-?\d+(?:\.\d+)?", value)}


def _lowered_thresholds(old: Settings, new: Settings) -> Iterator[tuple[str, str]]:
    after = _thresholds(new)
    for key, was in _thresholds(old).items():
        if key not in after and was:
            yield key, f"removes the threshold `{key}`, which was {was:g}"
        elif after.get(key, was) < was:
            yield key, f"lowers the threshold `{key}` from {was:g} to {after[key]:g}"


def _rules_turned_off(old: Settings, new: Settings) -> Iterator[tuple[str, str]]:
    def turned_off(settings: Settings) -> set[tuple[str, str]]:
        listed = {
            (key, rule)
            for key in filter(_IGNORED_RULES.fullmatch, settings)
            for rule in _values(settings, key)
        }
        return listed | {
            (key, "") for key in filter(_RULE.fullmatch, settings) if settings[key][0] in ("off", "0")
        }

    # A linter that is only now being set up had no rules to lose.
    tools = {key.partition(".")[0] for key in old}
    newly = sorted(each for each in turned_off(new) - turned_off(old) if each[0].partition(".")[0] in tools)
    if len(newly) >= _MANY_RULES:
        yield newly[0][0], f"turns {len(newly)} of a linter's rules off at once"
    for key in ("ruff.select", "flake8.select"):
        if key in new and not _values(new, key) and new[key] != old.get(key):
            yield key, f"turns the linter off (`{key}` is empty)"
    before, after = (
        _values(old, "ruff.select"),
        _values(new, "ruff.select") | _values(new, "ruff.extend-select"),
    )
    # A rule is still on if its family is, as `E501` is under `E`.
    if before and after and "ALL" not in after and not any(rule.startswith(tuple(after)) for rule in before):
        yield "ruff.select", "turns off every rule that `ruff.select` had"
    rules = [key for key in old if _RULE.fullmatch(key) and old[key][0] not in ("off", "0")]
    if len(rules) > 1 and all(new.get(key, [""])[0] in ("off", "0") for key in rules):
        yield rules[0], "turns off every rule that was set"
    turns_all_off = {"golangci.linters.disable-all": ["true"], "golangci.linters.default": ["none"]}
    for key, value in turns_all_off.items():
        if new.get(key) == value != old.get(key) and not _values(new, "golangci.linters.enable"):
            yield key, f"turns the linter off (`{key}`)"
    strict = "typescript.compilerOptions.strict", "mypy.strict"
    for key in strict:
        if _values(old, key) == {"true"} and _values(new, key) == {"false"}:
            yield key, f"turns a whole family of rules off (`{key}` has `false`)"


def _crates_left_out(old: Settings, new: Settings) -> Iterator[tuple[str, str]]:
    def tested(settings: Settings) -> set[str]:
        key = "cargo.workspace.default-members"
        return _values(settings, key if key in settings else "cargo.workspace.members")

    key = "cargo.workspace.default-members"
    if key in new and (lost := (tested(old) - tested(new)) & _values(new, "cargo.workspace.members")):
        yield key, f"leaves {min(lost)} out of `cargo test`"
