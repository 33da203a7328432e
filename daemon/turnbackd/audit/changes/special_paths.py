"""Changes that matter for where they are, or for the bits that they set."""

import re
from collections.abc import Iterator

from turnback.protocol.agents import KNOWN_AGENTS
from turnbackd.audit.changes.fixtures import is_tests_key_file
from turnbackd.audit.edits import Edit
from turnbackd.audit.rule import ChangeRule, Example, Hit
from turnbackd.audit.sensitive import control_kind, secret_kind, write_severity
from turnbackd.storage.entries import Directory, File

SENSITIVE = ChangeRule(
    id="sensitive-path-write",
    title="Writing keys or start-up files, as detected",
    severity="high",
    reason="Keys, `.env`, a shell start-up file, or git's hooks or configuration changed. It is"
    " `medium` for a `.key` or `.pem` file among the tests.",
    advice="Look at the change: these files hold credentials, or run with your rights.",
    matches=(
        Example("an edit to `.env`", {".env": "A=1\n"}, {".env": "A=2\n"}),
        Example("a new key", {}, {"id_rsa": "x"}),
    ),
    passes=(Example("an edit to `.env.example`", {}, {".env.example": "A=\n"}),),
)
GUARD = ChangeRule(
    id="guard-config-changed",
    title="Changing a guard",
    severity="medium",
    reason="The settings of CI, of an agent or of Turnback changed. They decide what is checked and allowed.",
    advice="Make sure that no check was loosened, and that the change was asked for.",
    matches=(
        Example("a workflow is deleted", {".github/workflows/ci.yml": "on: push\n"}, {}),
        Example("an agent's settings change", {}, {".claude/settings.json": "{}"}),
        Example("Turnback's checks change", {".turnback/checks.toml": "a"}, {".turnback/checks.toml": "b"}),
    ),
    passes=(Example("an issue template changes", {}, {".github/ISSUE_TEMPLATE/bug.md": "x"}),),
)
EXECUTABLE = ChangeRule(
    id="made-executable",
    title="A new executable",
    severity="low",
    reason="A file can now be run as a program.",
    advice="Read it before anything runs it.",
    matches=(
        Example("`chmod +x`", {"run.sh": "x"}, {"run.sh*": "x"}),
        Example("a new script", {}, {"run.sh*": "x"}),
    ),
    passes=(Example("an edit to a script", {"run.sh*": "x"}, {"run.sh*": "y"}),),
)

# Wherever `hooks install` puts our hooks. Cline spells its folder in lower case in a project.
_HOOK_FILES = "|".join(
    f"(?i:{re.escape(f'{folder}/{agent.hooks_path}')})(?:/.+)?"
    for agent in KNOWN_AGENTS
    for folder in filter(None, (agent.user_folder, agent.project_folder))
)
_GUARDS = {
    "CI's settings": r"\.github/(?:workflows|actions)/.+|\.gitlab-ci\.yml|\.(?:circleci|buildkite"
    r"|woodpecker|ci)/.+|Jenkinsfile"
    r"|\.travis\.yml|\.drone\.yml|(?:azure|bitbucket)-pipelines\.yml|CODEOWNERS",
    "the checks on commits": r"\.pre-commit-config\.yaml|\.husky/[^/]+|\.?lefthook\.yml|\.githooks/.+"
    r"|\.gitleaks\.toml",
    "an agent's settings": r"\.(?:claude|gemini)/settings[^/]*\.json|\.claude\.json|\.(?:claude|cursor"
    r"|codex|gemini)/hooks(?:/.+|\.json)"
    r"|\.codex/(?:config\.toml|rules/.+)|\.?mcp\.json|\.cursor/cli[^/]*\.json|opencode\.jsonc?"
    r"|\.?opencode/plugins?/.+"
    r"|\.pi/(?:agent/)?(?:settings\.json|extensions/.+)|\.dsh/.+\.ya?ml|" + _HOOK_FILES,
    "Turnback's settings": r"\.?turnback/(?:config|checks)\.toml|\.pi/jev-verification\.json",
}
_GUARD_PATTERNS = {kind: re.compile(f"(?:^|/)(?:{pattern})$") for kind, pattern in _GUARDS.items()}


def guard_kind(path: str) -> str | None:
    return next((kind for kind, pattern in _GUARD_PATTERNS.items() if pattern.search(path[-512:])), None)


def check(edit: Edit) -> Iterator[Hit]:
    before, after, path = edit.before, edit.after, edit.path
    if isinstance(after or before, Directory):
        return
    if kind := control_kind(path) or secret_kind(path):
        severity = "medium" if is_tests_key_file(edit) else write_severity(kind)
        yield SENSITIVE.hit(f"{edit.verb} {kind}", severity, path=path, content=edit.content)
    if kind := guard_kind(path):
        yield GUARD.hit(f"{edit.verb} {kind}", path=path, content=edit.content)
    elif edit.moved_from and (kind := guard_kind(edit.moved_from)):
        yield GUARD.hit(f"moves away {kind}", path=edit.moved_from, content=path)
    # What a build or a package manager makes is git-ignored, and often executable.
    if isinstance(after, File) and not edit.ignored and (before is None or isinstance(before, File)):
        gained = after.mode & ~(before.mode if before else 0)
        if gained & 0o6000:
            yield EXECUTABLE.hit(
                "makes it run with its owner's rights", "high", path=path, content=edit.content
            )
        elif gained & 0o100:
            yield EXECUTABLE.hit("makes it executable", path=path, content=edit.content)
