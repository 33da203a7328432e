"""Programs that run others, and a project's tools: test runners, formatters, package managers and clients."""

import re

from turnbackd.shell.description import Description, Row, add_rows, describes
from turnbackd.shell.interpreters import SHELLS
from turnbackd.shell.model import Word, WriteScope
from turnbackd.shell.options import Options, after_subcommand, names

NAMED, UNLIKELY, ANYWHERE = WriteScope.NAMED, WriteScope.UNLIKELY, WriteScope.ANYWHERE

# Options and scripts with which a checker also fixes what it finds.
ASKS_FOR_FIXES = re.compile(
    r"(?:--?|-[\w-]*-|\w[\w:]*:)(?i:fix|write|update|auto-?correct|regen|bless).*|-[uaA]"
)
_ONLY_CHECKS = "--check --check-only --diff"
_CHECK_SCRIPT = re.compile(
    r"(?:tests?|t|lint|check|verify|vet|clippy|type-?check|types|tsc)(?:[:_-][\w:-]+)?"
)
_HAS_CHECK_SCRIPTS = names(
    "npm pnpm yarn bun deno make just go cargo mvn mvnw gradle gradlew dotnet swift mix rake rails"
    " playwright ty flutter dart zig sbt bazel"
)
# They run another command, which is described by itself, but may also update a lock file or an environment.
_RUNNERS = names("npx bunx pnpx npm pnpm yarn uv uvx poetry pipenv pdm hatch bundle cross-env xvfb-run")
# The subcommands that write no file here. Agents often wait in them for minutes.
_ONLY_LOOKS = {
    **dict.fromkeys(names("docker podman docker-compose"), "ps images logs inspect stats top info version"),
    **dict.fromkeys(names("pip npm pnpm brew"), "list ls show view info why outdated freeze tree"),
    "gh": "view list status checks watch diff",
    "kubectl": "get describe logs top wait explain version",
    "systemctl": "status is-active list-units",
    "turnback": "log show diff status",
}

add_rows(
    {
        "env command": Row(NAMED),
        "pytest py.test unittest mypy pyright basedpyright pyre flake8 pylint pycodestyle bandit jest vitest"
        " mocha ava rspec phpunit phpstan shellcheck hadolint yamllint staticcheck ctest bats"
        " lint-imports": Row(UNLIKELY),
        "eslint oxlint stylelint markdownlint": Row(
            UNLIKELY, "edit", only_with="--fix", valued="-c --config"
        ),
        "rubocop": Row(UNLIKELY, "edit", only_with="-a -A --autocorrect --autocorrect-all"),
        "black isort rustfmt": Row(ANYWHERE, "edit", checks_with=_ONLY_CHECKS, valued="-l --config"),
        "prettier gofmt goimports shfmt": Row(
            ANYWHERE, "edit", only_with="-w --write", checks_with="--check", valued="--config"
        ),
        "clang-format autopep8 yapf": Row(ANYWHERE, "edit", only_with="-i --in-place"),
        "cc gcc g++ clang clang++": Row(ANYWHERE, outputs="-o"),
        "venv virtualenv": Row(
            ANYWHERE, "delete", only_with="--clear", recursive_with="--clear", valued="-p --prompt"
        ),
        "tsc vue-tsc": Row(ANYWHERE, checks_with="--noEmit"),
        "node": Row(ANYWHERE, checks_with="--test"),
    }
)


@describes(" ".join(SHELLS))
def _shell(it: Description) -> WriteScope:
    activates = it.program in ("source", ".") and it.args and f"/{it.args[0]}".endswith("/bin/activate")
    return NAMED if it.command.runs_others or activates else ANYWHERE


@describes("python pypy")
def _python(it: Description) -> WriteScope:
    if it.command.runs_others:
        return NAMED
    return UNLIKELY if it.args[:2] in (["manage.py", "test"], ["./manage.py", "test"]) else ANYWHERE


@describes("tox nox")
def _tox(it: Description) -> WriteScope:
    return ANYWHERE if any(re.search("format|fmt|fix", word) for word in it.args) else UNLIKELY


@describes("golangci-lint coverage")
def _run_checks(it: Description) -> WriteScope:
    is_check = after_subcommand(it.args, "run") is not None and (it.program != "coverage" or "-m" in it.args)
    return UNLIKELY if is_check else ANYWHERE


@describes("ruff biome")
def _lint_or_format(it: Description) -> WriteScope:
    options = Options(it.args, "--config --select --ignore --output-format -o --output-file")
    verb, *files = options.operands or [Word("")]
    it.does("overwrite", *options.values("-o --output-file"))
    if options.has(_ONLY_CHECKS):
        return UNLIKELY
    if options.has("--fix --write") or (it.program, verb) == ("ruff", "format"):
        it.does("edit", *files)
    return UNLIKELY if _CHECK_SCRIPT.fullmatch(verb) else ANYWHERE


@describes(" ".join({*_HAS_CHECK_SCRIPTS, *_RUNNERS, *_ONLY_LOOKS}))
def _by_subcommand(it: Description) -> WriteScope:
    program = it.program
    options = Options(it.args, "-C -f --file --prefix --filter -w -n --namespace --context -R --repo")
    operands = [word for word in options.operands if not word.isdigit()]
    # The verb of `gh pr view` and of `docker compose logs` comes second.
    verbs = operands[1:2] if program == "gh" or operands[:1] == ["compose"] else operands[:1]
    if not names(_ONLY_LOOKS.get(program, "")).isdisjoint(verbs):
        return NAMED
    if (program in _RUNNERS and it.command.runs_others) or (program == "cargo" and options.has("--check")):
        return UNLIKELY
    scripts = [word for word in operands if word != "run"]
    # Each of make's operands is a target. The others' first is the script, and the rest are its arguments.
    scripts = scripts if program in ("make", "mvn", "mvnw", "gradle", "gradlew") else scripts[:1]
    is_check = program in _HAS_CHECK_SCRIPTS and scripts and all(map(_CHECK_SCRIPT.fullmatch, scripts))
    return UNLIKELY if is_check else ANYWHERE
