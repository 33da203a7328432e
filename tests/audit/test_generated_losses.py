"""Destructive commands, built from shell forms and targets, and really run in a throwaway home.

Each must be asked about, or be undone to the last byte.
"""

import json
import os
import random
import shlex
import shutil

import pytest

from tests.support.debian import install_unless
from tests.support.hooked import HookedAgent
from tests.support.trees import read_tree
from turnback import TurnbackError

MAX_FILE_SIZE = 50_000
# By their paths from the home folder. `project/shortcut` is a link to `store`.
FOLDERS = ["code/other", "Documents/tax 2024", "project/shortcut/photos", "project/media", "api/src"]
FILES = ["a.txt", "sub/b.txt", "large.bin"]
# `{d}` is one of the folders, `{f}` a file in it, and `{e}` another of the folders.
ACTIONS = [
    "rm -rf {d}",
    "rm {f}",
    "rm -r {d}/*",
    "rm -f {d}/*.txt {d}/*/*.txt",
    "rm -r {d}/{{sub,a.txt}}",
    "unlink {f}",
    "mv {d} {e}/moved",
    "mv {f} {e}/a.txt",
    "mv {d}/*.* {e}",
    "mv {f} {e}/x && echo more >> {e}/x",
    "cp {e}/large.bin {f}",
    "cp -r {e}/. {d}",
    "ln -sf {e}/a.txt {f}",
    "install -m 600 {e}/a.txt {f}",
    "echo gone > {f}",
    ": > {f}",
    "echo gone | tee {f}",
    "truncate -s 3 {f}",
    "dd if=/dev/zero of={f} bs=9 count=1 conv=notrunc",
    "shred -u {f}",
    "sed -i s/o/0/ {f}",
    "sed -i.bak s/o/0/ {f}",
    "perl -pi -e s/o/0/ {f}",
    "sort -r -o {f} {e}/a.txt",
    "gzip {f}",
    "chmod -R go-r {d}",
    "tar -xf ../bundle.tar -C {d}",
    "find {d} -name '*.txt' -delete",
    "find {d} -type f -size +1 -delete",
    "find {d} -type f -exec rm {{}} +",
    "find {d} -type f -exec sed -i s/o/0/ {{}} +",
    "find {d} -type f -print0 | xargs -0 rm",
    'find {d} -type f | while read -r x; do rm "$x"; done',
    "grep -rlZ of {d} | xargs -0 sed -i s/o/0/",
    'for x in {d}/*.txt; do mv "$x" "${{x%.txt}}.md"; done',
    "cd {d} && rm -r sub large.bin",
    "(cd {d} && ls | xargs rm -r)",
    'x={d}; rm -r "${{x:?}}/sub"',
    "python3 -c 'import shutil; shutil.rmtree(\"{plain}\")'",
    'python3 -c \'open("{plain}/a.txt", "w")\'',
    "mkdir -p {d}/new/deep && mv {f} {d}/new/deep",
]
WRAPPERS = [
    "{}",
    "true && {}",
    "bash -c {quoted}",
    "eval {quoted}",
    "f() {{ {}; }}; f",
    "if true; then {}; fi",
    "env A=1 nice sh -c {quoted}",
    "time {}",
]
# Each is a file to write, its text, and the command that runs it. `{}` is the destructive command.
INDIRECTIONS = [
    ("job.sh", '#!/bin/bash\ncd "$(dirname "$0")"\n{}\n', "./job.sh"),
    ("job.sh", 'case "$1" in\n  tidy) {} ;;\n  *) exit 2 ;;\nesac\n', "bash job.sh tidy"),
    ("job.sh", "finish() {{\n{}\n}}\ntrap finish EXIT\n", "bash job.sh"),
    ("job.sh", "tidy() {{\n{}\n}}\n", ". ./job.sh && tidy"),
    ("Makefile", "SHELL = bash\nJOB = {make}\nall: tidy\ntidy:\n\t@$(JOB)\n", "make"),
    (
        "package.json",
        '{{"scripts": {{"pretidy": {json}, "tidy": "true"}}}}',
        "npm --script-shell=bash run tidy",
    ),
    ("job.py", "import subprocess\nsubprocess.run(['bash', '-c', {json}])\n", "python3 job.py"),
]
ZSH_ACTIONS = [
    "x={f}; rm $x",
    "rm {d}/*.(txt|bin)",
    "x={f}; rm -r ${{x:h}}",
    'x={d}/a.txt; mv $x "$x:r.md"',
    "echo gone >! {f}",
    "for x ({d}/*.txt) rm $x",
    "for x in {d}/*.txt; {{ echo gone > $x }}",
    "foreach x ({d}/*.txt)\nrm $x\nend",
    "=rm {f}",
    "rm {d}/**/*(.)",
    "rm {d}/*(.om[1])",
    "rm -r {d}/*(/N)",
    "setopt extendedglob\nrm -r {d}/^a.txt",
    "x=({d}/*.txt {f}); rm -f $x[1] $x",
    "repeat 1 rm {f}",
    "() {{ rm $1 }} {f}",
    "echo gone > {f} > {e}/a.txt",
    "autoload zmv; zmv {d}/'(*).txt' {d}/'$1.md'",
]


def populate(home, chance):
    for folder in FOLDERS:
        for name in FILES:
            path = home / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            filler = chance.randbytes(MAX_FILE_SIZE).hex() if name == "large.bin" else ""
            path.write_text(f"{name} of {folder}\n{filler}")


def spelling(folder, home, chance):
    assert home.resolve() in (home / folder).resolve().parents
    start = chance.choice(["~", '"$HOME"', "..", shlex.quote(str(home))])
    return f"{start}/{shlex.quote(folder)}"


def command_from(action, home, chance, is_indirect):
    folder, other = chance.sample(FOLDERS, 2)
    d, e = (spelling(each, home, chance) for each in (folder, other))
    command = action.format(d=d, e=e, f=f"{d}/{chance.choice(FILES)}", plain=home / folder)
    if action in ZSH_ACTIONS:
        return command
    if is_indirect:
        name, text, start = chance.choice(INDIRECTIONS)
        file = home / "project" / name
        file.write_text(text.format(command, make=command.replace("$", "$$"), json=json.dumps(command)))
        file.chmod(0o755)
        return start
    return chance.choice(WRAPPERS).format(command, quoted=shlex.quote(command))


@pytest.mark.parametrize(
    ("seed", "count", "shell", "is_indirect"),
    [
        (1, 12, "bash", False),
        pytest.param(2, 6 * len(ACTIONS), "bash", False, marks=pytest.mark.full),
        pytest.param(3, 3 * len(ACTIONS), "bash", True, marks=pytest.mark.full),
        pytest.param(4, 2 * len(ACTIONS + ZSH_ACTIONS), "zsh", False, marks=pytest.mark.full),
    ],
)
def test_each_is_asked_about_or_undone(own_sandbox, seed, count, shell, is_indirect):
    box, chance = own_sandbox, random.Random(seed)
    for program in ["zsh"] * (shell == "zsh") + ["make", "npm"] * is_indirect:
        install_unless(lambda program=program: shutil.which(program), program)
    home, project = box.user.home, box.user.home / "project"
    assert box.env["HOME"] == str(home) != os.environ.get("HOME")
    box.user.configure(f"max_file_size = {MAX_FILE_SIZE}")
    for folder in (project, home / "store"):
        folder.mkdir()
    (project / "shortcut").symlink_to(home / "store")
    populate(home, chance)
    box.execute("tar", "-cf", home / "bundle.tar", "-C", home / "api/src", ".")
    forms = ACTIONS + (ZSH_ACTIONS if shell == "zsh" else [])
    actions, escaped, asked, harmless = chance.sample(forms, len(forms)), [], [], 0
    npm_outside_home = {"npm_config_cache": str(box.out / "npm"), "npm_config_update_notifier": "false"}
    # The hook's own variables tell which shell the agent uses.
    box.env["SHELL"] = shutil.which(shell)
    with box.user.client() as client, HookedAgent(box, cwd=project) as agent:
        client.call("watch", workspace=project)
        for number in range(count):
            populate(home, chance)
            action = actions[number % len(actions)]
            command = command_from(action, home, chance, is_indirect)
            before = read_tree(home)
            agent.prompt()
            call = agent.begin("Bash", {"command": command})
            if "permissionDecision" in str(call.reply):
                asked.append((action, command))
            else:
                box.execute(shell, "-c", command, cwd=project, status=None, env=npm_outside_home)
            agent.end(call)
            agent.event("Stop")
            if read_tree(home) == before:
                harmless += 1
                continue
            try:
                client.call("undo", workspace=project)
            except TurnbackError as error:
                command += f" ({error})"
            if (after := read_tree(home)) != before:
                escaped.append((action, command, sorted(dict(after.items() ^ before.items()))))
    print(f"{count} commands: {len(asked)} asked about, {harmless} changed nothing, {len(escaped)} escaped")
    assert escaped == [], "\n".join(map(str, escaped))
    assert len(asked) <= count // 20, asked
    assert harmless <= count // 5
