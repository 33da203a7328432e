"""Destructive commands, built from shell forms and targets, and really run in a throwaway home.

Each must be asked about, or be undone to the last byte.
"""

import os
import random
import shlex

import pytest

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


def command_from(action, home, chance):
    folder, other = chance.sample(FOLDERS, 2)
    d, e = (spelling(each, home, chance) for each in (folder, other))
    command = action.format(d=d, e=e, f=f"{d}/{chance.choice(FILES)}", plain=home / folder)
    return chance.choice(WRAPPERS).format(command, quoted=shlex.quote(command))


@pytest.mark.parametrize(
    ("seed", "count"), [(1, 12), pytest.param(2, 8 * len(ACTIONS), marks=pytest.mark.full)]
)
def test_each_is_asked_about_or_undone(own_sandbox, seed, count):
    box, chance = own_sandbox, random.Random(seed)
    home, project = box.user.home, box.user.home / "project"
    assert box.env["HOME"] == str(home) != os.environ.get("HOME")
    box.user.configure(f"max_file_size = {MAX_FILE_SIZE}")
    for folder in (project, home / "store"):
        folder.mkdir()
    (project / "shortcut").symlink_to(home / "store")
    populate(home, chance)
    box.execute("tar", "-cf", home / "bundle.tar", "-C", home / "api/src", ".")
    actions, escaped, asked = chance.sample(ACTIONS, len(ACTIONS)), [], 0
    with box.user.client() as client:
        client.call("watch", workspace=project)
        session = {"workspace": project, "agent": "test", "session": "s"}
        for number in range(count):
            populate(home, chance)
            before, command = read_tree(home), command_from(actions[number % len(actions)], home, chance)
            turn = client.call("turn.begin", **session)["turn"]
            verdict = client.call("call.begin", **session, call="c", tool="sh", kind="shell", command=command)
            if verdict["decision"] == "pass":
                box.execute("bash", "-c", command, cwd=project, status=None)
            client.call("call.end", **session, call="c")
            client.call("turn.end", **session)
            asked += verdict["decision"] != "pass"
            try:
                client.call("undo", workspace=project, turns=[turn])
            except TurnbackError as error:
                command += f" ({error})"
            if (after := read_tree(home)) != before:
                escaped.append((command, sorted(dict(after.items() ^ before.items()))))
    print(f"{count} commands: {asked} asked about, {len(escaped)} escaped")
    assert escaped == [], "\n".join(map(str, escaped))
    assert asked <= count // 20
