"""Replays real projects' releases as turns, and counts those that the gate would stop. No check is run.

The argument is a folder in which the releases are kept.
"""

import shutil
import sys
from collections import Counter
from pathlib import Path

from bench.measuring import throwaway
from bench.releases import RELEASES, releases_of
from tests.support.checks import trusted

_COMMANDS = {"pypi": "python -m pytest", "npm": "npm test"}
_REPLACE = 'find . -mindepth 1 -maxdepth 1 ! -name .turnback ! -name .git -exec rm -r {} +; cp -R "$0"/. .'


def main() -> None:
    totals: Counter[str] = Counter()
    for registry, name in RELEASES:
        (_, first), *later = releases_of(registry, name, Path(sys.argv[1]).absolute())
        with throwaway("observe = false") as box:
            shutil.copytree(first, box.root, dirs_exist_ok=True)
            trusted(box, test=_COMMANDS[registry])
            for version, folder in later:
                box.bash("git init -q; git add -Af; git commit -qm release --allow-empty")
                (box.out / "release").unlink(missing_ok=True)
                (box.out / "release").symlink_to(folder)
                box.turnback("run", "-q", "--", "sh", "-c", _REPLACE, str(box.out / "release"))
                found = box.call("audit", turns=box.turns()[-1]["id"], severity="high")["findings"]
                # A finding about a command is about this replay, and not about the release.
                found = [each for each in found if not (each["call"] or each.get("harmless"))]
                causes = [(each["rule"], each["path"], each["message"]) for each in found]
                status = box.call("verify", status=True)
                if status["manifest_state"] != "trusted":
                    causes.append(("trust", "", status["limitation"]))
                    box.call("trust")
                for cause in causes:
                    print(name, version, *cause)
                totals.update(["releases", *{rule for rule, *_ in causes}, *["stopped"] * bool(causes)])
    print(dict(totals))


if __name__ == "__main__":
    main()
