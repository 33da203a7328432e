"""The examples in a checkout's user docs, which every later release has to keep working."""

import json
import re
from pathlib import Path

_FENCED = re.compile(r"^```(sh|toml|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# An indented line that is a whole command, and no synopsis or table of commands.
_COMMAND = re.compile(r"^    (?:\$ )?(turnback(?: [^\s\[#>]+)+) *(?:[#>].*)?$", re.MULTILINE)


def record_examples(checkout: Path, file: Path):
    examples = {}
    for page in [checkout / "README.md", *sorted((checkout / "docs").rglob("*.md"))]:
        text = page.read_text()
        found = [*_FENCED.findall(text), *(("command", line) for line in _COMMAND.findall(text))]
        for language, example in found:
            examples.setdefault(language, {}).setdefault(str(page.relative_to(checkout)), []).append(example)
    file.write_text(json.dumps(examples, indent=1, ensure_ascii=False) + "\n")
