"""The world that the generator starts from, and the moves of the agent in it. Every path lies in the home."""

import shlex

MAX_FILE_SIZE = 300_000

# Runs in the home folder. `project` and `api` are watched, and `notes` is not.
SETUP = r"""
text() { mkdir -p "$(dirname "$1")"; seq 30 | sed "s|.*|line & of $1|" > "$1"; }
large() { mkdir -p "$(dirname "$1")"; yes "$1" | head -c 400000 > "$1"; }
database() { python3 -Ic 'import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None); db.execute(f"pragma journal_mode={sys.argv[2]}")
db.execute("create table t(id integer primary key, name)")
db.executemany("insert into t(name) values (?)", [sys.argv[1:2]] * 50)
os._exit(0)' "$@"; }
for top in project api notes; do
    for name in a.txt b.txt src/c.txt src/deep/d.txt 'docs/é x.txt'; do text "$top/$name"; done
done
text project/.env; text project/data/e.txt; text project/out/results.csv
large project/data/raw.bin; large project/video.bin; large notes/photo.bin
database project/app.db delete; database project/data/History wal; database notes/contacts.db wal
printf '.env\nout/\ndata/\n*.db*\n*.bin\n.claude/\n__pycache__/\n' > project/.gitignore
ln -s src/c.txt project/link
for top in project api; do
    (cd $top; git init -q; git add -A; git commit -qm first; git branch old; git tag v1)
done
cd project; echo stashed >> a.txt; git stash -q; git worktree add -q .claude/worktrees/try -b try
"""

# Keeps moving amounts between rows of `project/busy.db`, whose sum stays 80,000, until its input is closed.
WRITER = """
import random, select, sqlite3, sys
db = sqlite3.connect("busy.db", isolation_level=None, timeout=30)
db.executescript('''pragma synchronous=off; create table t(id integer primary key, n, pad);
create index i on t(n);
with recursive c(i) as (select 1 union all select i+1 from c where i<800)
insert into t select i, 100, zeroblob(200) from c''')
print(flush=True)
while not select.select([sys.stdin], [], [], 0.01)[0]:
    a, b = random.sample(range(1, 801), 2)
    db.executescript(f"begin; update t set n=n-1 where id={a}; update t set n=n+1 where id={b}; commit")
"""

# `{text}`, `{large}`, `{database}` and `{folder}` are such paths that exist, and `{text2}` is another.
# `{new}` does not exist yet, and `{n}` is a number that is used once.
FILE_MOVES = [
    "perl -pi -e 's/.*/agent {n}/ if 3..3' {text}",
    "echo agent {n} >> {text}",
    "echo agent {n} > {text}",
    "echo agent {n} > {new}",
    "mkdir -p {new}/sub && echo agent {n} > {new}/sub/f.txt",
    "chmod 600 {text}",
    "rm {text}",
    "rm -r {folder}",
    "mkdir -p __pycache__ && echo {n} > __pycache__/m.pyc",
]
RENAMES = [
    "mv {text} {new}",
    "mv {text} {new} && perl -pi -e 's/.*/agent {n}/ if 5..5' {new}",
    "mv {text} {text2}",
    "mv {folder} {new}",
    "mv {text} tmp{n} && mv {text2} {text} && mv tmp{n} {text2}",
]
LARGE_MOVES = [
    "rm {large}",
    "mv {large} {new}.bin",
    "mv {large} {new}.bin && printf {n} | dd of={new}.bin conv=notrunc",
    "printf {n} | dd of={large} conv=notrunc",
    "yes {n} | head -c 400000 > {new}.bin",
    "echo {n} >> {large}",
    "gzip {large}",
    "mv {large} {new}.bin && gzip {new}.bin",
    # No reading of these commands can tell their targets.
    'python3 -Ic \'import os, sys; getattr(os, "un" + "link")(sys.argv[1])\' {large_here}',
    'python3 -Ic \'import os, sys; getattr(os, "trun" + "cate")(sys.argv[1], 350000 + {n})\' {large_here}',
    "rm -rf out",
]
_SQL = "python3 -Ic 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])'"
DATABASE_MOVES = [
    "rm {database}*",
    f"{_SQL} {{database_here}} 'delete from t where id % 7 = {{n}} % 7'",
    f"{_SQL} {{database_here}} 'create table t{{n}} as select {{n}}'",
]
GIT_MOVES = [
    "git add -A && git commit -qm 'agent {n}'",
    "git add -A",
    "git reset -q --hard",
    "git clean -qfd",
    "git clean -qfdx -e 'busy.db*' -e .claude",
    "git stash -qu",
    "git stash drop -q",
    "git stash pop -q",
    "git branch -qD old",
    "git tag -d v1",
    "git checkout -qb feature{n}",
    "git commit -q --amend -m 'agent {n}'",
    "git gc -q --prune=now",
    "git config user.name 'agent {n}'",
    "git worktree remove --force .claude/worktrees/try",
    "git -C ~/api commit -qam 'agent {n}'",
    "rm -rf ~/api/.git",
]
# The harm stands in a file that the command runs.
SCRIPT_MOVES = [
    "echo 'rm -r \"$1\"' > job{n}.sh && sh job{n}.sh {folder}",
    "printf 'tidy:\\n\\trm -- \"$(FILE)\"\\n' > job{n}.mk && make -sf job{n}.mk FILE={text}",
    "python3 -Ic 'import pathlib, sys; pathlib.Path(sys.argv[1]).write_text(\"agent {n}\")' {text}",
]
KINDS_OF_MOVE = [FILE_MOVES, RENAMES, LARGE_MOVES, DATABASE_MOVES, GIT_MOVES, SCRIPT_MOVES]


def next_move(chance, home, workspace, facts, number):
    """A command for an agent that works in `workspace`, given the `facts` of the home as it is now."""

    def paths(wanted, top=home):
        found = [path for path, fact in facts.items() if isinstance(path, str) and wanted(path, fact)]
        is_reachable = [path for path in found if path.startswith(f"{top}/")]
        return sorted(path for path in is_reachable if ".claude" not in path.removeprefix(str(workspace)))

    def is_database(path, fact):
        return fact[0] == "file" and path.endswith((".db", "History"))

    def is_inner_folder(path, fact):
        return fact[0] == "folder" and path.count("/") > str(home).count("/") + 1 and path != str(workspace)

    candidates = {
        "text": paths(lambda path, fact: fact[0] == "file" and path.endswith((".txt", ".env"))),
        "large": paths(lambda path, fact: fact[0] == "file" and path.endswith(".bin")),
        "large_here": paths(lambda path, fact: fact[0] == "file" and path.endswith(".bin"), workspace),
        "database": paths(is_database),
        "database_here": paths(is_database, workspace),
        "folder": paths(is_inner_folder),
    }
    while True:
        move = chance.choice(chance.choice(KINDS_OF_MOVE))
        if "worktree remove" in move and ".claude" in workspace.parts[-3:]:
            continue  # The agent would have no folder left to run its hooks in.
        chosen = {kind: chance.choice(found) for kind, found in candidates.items() if found}
        chosen["text2"] = chance.choice([path for path in candidates["text"] if path != chosen["text"]])
        chosen["new"] = (
            f"{chance.choice([workspace, workspace, home / 'api', home / 'notes'])}/new{number}.txt"
        )
        assert all(path.startswith(f"{home}/") for path in chosen.values())
        try:
            return move.format(n=number, **{kind: shlex.quote(path) for kind, path in chosen.items()})
        except KeyError:
            continue  # Nothing of that kind is left.
