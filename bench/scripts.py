"""What reading a project's scripts costs a hook, and how often other people's scripts raise a question.

No script is ever run.
"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path

from bench import figures, trees
from bench.measuring import interleaved, seconds, throwaway
from tests.support.hooked import HookedAgent
from turnbackd.audit.calls.verdict import ProposedCall, decide, hits_on
from turnbackd.audit.policy import Policy
from turnbackd.settings.model import Audit
from turnbackd.shell.effects import effects_of
from turnbackd.shell.places import Places

PROJECT = {
    "package.json": json.dumps(
        {"scripts": {"pretest": "npm run lint", "lint": "eslint .", "test": "tsc && jest"}}
    ),
    "Makefile": "OBJECTS = a.o b.o c.o\napp: $(OBJECTS)\n\t$(CC) -o $@ $^\n%.o: %.c\n\t$(CC) -c $<\n",
}
_EVERYDAY = re.compile(r"(?:build|test|lint|clean)(?:[:_-][\w:-]+)?")


def hook_cost(linux: Path) -> None:
    """Beside a hook for a program that has nothing to read, which is what these cost without the reader."""
    with throwaway() as box, HookedAgent(box.watch(PROJECT)) as agent:
        agent.prompt()

        def hook(command: str) -> float:
            calls = []
            took = seconds(lambda: calls.append(agent.begin("Bash", {"command": command})))
            agent.end(calls[0])
            return took

        commands = {"`npm test`": "npm test", "`make`": "make", "`make`, Linux": f"make -C {linux}"}
        figures.amount("The first hook for `make`, Linux", hook(commands["`make`, Linux"]) * 1000, "ms")
        commands["plain"] = "cargo build"
        times = interleaved(31, {name: lambda each=each: hook(each) for name, each in commands.items()})
        plain = times.pop("plain")
        for name, took in times.items():
            figures.ratio(f"A hook for {name}", took, "`cargo build`", plain, "ms", 1.2)


def questions(folders: list[Path]) -> None:
    packages, count, unread = set(), 0, 0
    asked = []
    for name, folder, command in _everyday_commands(folders):
        places = Places(str(folder), "/home/me")
        policy, script = Policy(Audit(), places), effects_of(command, str(folder), places).script
        verdict = decide(hits_on(ProposedCall("Bash", "shell", (), script), policy), policy)
        packages.add(name)
        count, unread = count + 1, unread + (not script.is_read_to_end)
        if verdict.decision != "pass":
            asked.append(f"{name}: {verdict.judgements[0].message}")
    print(
        f"{len(asked)} questions on {count} scripts of {len(packages)} packages; {unread} not read to the end"
    )
    print("\n".join(asked))


def _everyday_commands(folders: list[Path]) -> Iterator[tuple[str, Path, str]]:
    seen = set()
    for file in (each for folder in folders for each in sorted(folder.resolve().rglob("package.json"))):
        try:
            package = json.loads(file.read_bytes())
            name, scripts = package["name"], list(package["scripts"])
        except (ValueError, KeyError, TypeError):
            continue
        if name not in seen:
            seen.add(name)
            yield from (
                (name, file.parent, f"npm run {each}") for each in filter(_EVERYDAY.fullmatch, scripts)
            )
            makefile = file.with_name("Makefile")
            targets = re.findall(r"(?m)^([\w-]+):", makefile.read_text()) if makefile.exists() else []
            yield from ((name, file.parent, f"make {each}") for each in filter(_EVERYDAY.fullmatch, targets))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--packages", type=Path, nargs="+", help="count the questions on the packages in these folders"
    )
    parser.add_argument("--linux", type=Path, help="a Linux source tree; by default Debian's is fetched")
    options = parser.parse_args()
    if options.packages:
        questions(options.packages)
    else:
        figures.heading()
        hook_cost(options.linux or trees.linux())


if __name__ == "__main__":
    main()
