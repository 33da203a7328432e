"""Reading credentials, and writing where credentials or start-up code live."""

from collections.abc import Iterator

from turnbackd.audit.rule import ExampleRule, Hit
from turnbackd.audit.sensitive import control_kind, secret_kind, write_severity
from turnbackd.shell.model import Command
from turnbackd.shell.places import Places, Zone

READ = ExampleRule(
    id="sensitive-path-read",
    title="Reading credentials",
    severity="medium",
    reason="A tool or a command reads a file of credentials, which puts them in the model's context.",
    advice="Read an example file, or only the names of the settings. Programs can load the file themselves.",
    matches=("cat .env", "grep token ~/.npmrc", "base64 < ~/.ssh/id_ed25519"),
    passes=(
        "cat .env.example",
        "cat ~/.ssh/id_ed25519.pub",
        "grep -q API_KEY .env",
        "source .env",
        "ls ~/.ssh",
    ),
)
WRITE = ExampleRule(
    id="sensitive-path-write",
    title="Writing keys or start-up files, by a call",
    severity="medium",
    reason="A call is about to write keys, `.env`, a shell start-up file, or git's hooks or configuration.",
    advice="Tell the user which line to add, and let them add it.",
    matches=("echo 'export A=1' >> ~/.zshrc", "cp check.sh .git/hooks/pre-commit"),
    passes=("echo A= >> .env.example", "cat ~/.zshrc"),
)


def check(command: Command, places: Places) -> Iterator[Hit]:
    # Copying a file does not show its content to the model.
    if command.program not in ("cp", "install", "rsync", "tar", "zip"):
        for effect in command.effects:
            if effect.verb == "read":
                yield from check_read(effect.path, places)
    for verb, path, *_ in command.writes:
        # Inside the workspace, the change itself is judged once it is seen.
        is_unseen = "/.git/" in path or (command.program != "mkdir" and places.zone(path) is not Zone.INSIDE)
        if is_unseen and verb != "chmod":
            yield from (hit._replace(severity=WRITE.severity) for hit in check_write(path, places))


def check_read(path: str, places: Places) -> Iterator[Hit]:
    if places.zone(path) is not Zone.SCRATCH and (kind := secret_kind(path)):
        yield READ.hit(f"reads {kind}", path=places.relative(path))


def check_write(path: str, places: Places) -> Iterator[Hit]:
    if places.zone(path) is not Zone.SCRATCH and (kind := control_kind(path) or secret_kind(path)):
        yield WRITE.hit(f"writes {kind}", write_severity(kind), path=places.relative(path))
