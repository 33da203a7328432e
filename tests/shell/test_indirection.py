"""What the reader finds behind a command. Nothing here is ever run.

Each line of a table is a command, after what must come of it: `asks`, `passes`, or `saves`, which means that
~/other/m is saved and nothing is asked.
"""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest

from turnbackd.audit.calls import tools
from turnbackd.audit.calls.verdict import ProposedCall, decide, hits_on
from turnbackd.audit.policy import Policy
from turnbackd.paths import is_within
from turnbackd.settings.model import Audit
from turnbackd.shell.analysis import scripts_run_by
from turnbackd.shell.effects import effects_of
from turnbackd.shell.places import Places
from turnbackd.shell.runners.project import MAX_FILE_BYTES

SCRIPTS = {
    "pretest": "docker compose down -v",
    "test": "jest",
    "db:reset": "dropdb app",
    "db:seed": "node seed.js",
    "fresh": "npm run build && run-s db:*",
    "both": "concurrently 'tsc -w' npm:db:reset",
    "build": "rimraf dist && tsc",
    "rm": "rm -rf",
    "postinstall": "redis-cli flushall",
    "loop": "npm run loop",
    "same": "$npm_execpath run db:reset",
    "wired": "wireit",
}
FILES = {
    "package.json": json.dumps(
        {"scripts": SCRIPTS, "workspaces": ["packages/*"], "wireit": {"wired": {"command": "dropdb app"}}}
    ),
    "reset.sql": "-- Start over.\nDROP TABLE users;\n",
    "report.sql": "SELECT 'DROP TABLE users';\nDROP TRIGGER t ON a CASCADE;\n"
    "CREATE FUNCTION f() RETURNS void AS $$ BEGIN\nDELETE FROM a; END $$;\n",
    "drop.js": "db.dropDatabase()\n",
    "zx.mjs": "await $`dropdb app`\n",
    "packages/api/package.json": '{"name": "@x/api", "scripts": {"tidy": "rm -r ../../../other"}}',
    "packages/web/package.json": '{"name": "web", "scripts": {"tidy": "rm -r dist"}}',
    "composer.json": '{"scripts": {"fresh": ["@wipe"], "wipe": "@php artisan migrate:fresh"}}',
    "deno.json": '{"tasks": {"reset": "dropdb app"}}',
    "Makefile": """include settings.mk
OUT ?= build
ROOT := $(shell git rev-parse --show-toplevel)
define drop
	dropdb $(1)
endef
all: $(OUT)/a.o
$(OUT)/%.o: %.c
	$(CC) -c $< -o $@
clean:
	-@$(RM) -r $(OUT) $(NOTHING) $(ROOT)/dist
empty:
	rm -rf $(NOTHING)/*
reset: ; $(call drop,app)
again: clean
	$(MAKE) -C sub tidy
next: OUT = $(NEXT_DOOR)
next: clean
each:
	for d in $(addprefix ../,other); do \\
		rm -r $$d; \\
	done
apart:
	cd ..
	rm -rf other
drop-%:
	dropdb $*
forced:
	+dropdb app
deploy:
ifeq ($(STAGE),prod)
	terraform destroy
else
	echo nothing
endif
""",
    "settings.mk": "NEXT_DOOR = $(abspath $(dir $(lastword $(MAKEFILE_LIST)))/../other)\n",
    "sub/Makefile": "tidy:\n\trm -rf ../../other\n",
    "loop/Makefile": "include Makefile\nA = $(A)$(A)\nall: all\n\t$(MAKE) $(A)\n",
    "big/Makefile": f"all: {'.o '.join(map(str, range(200)))} z\n%.o:\n\tcc -o $@\nz:\n\tdropdb app\n",
    "justfile": """next := home_directory() / "other"
alias r := reset
build:
    cargo build
reset db="app": build
    @dropdb {{db}}
tidy dir=next:
    rm -rf {{ dir }}
all: build (tidy "../other")
script:
    #!/usr/bin/env python3
    import shutil
    shutil.rmtree("{{next}}")
""",
    "Taskfile.yml": """version: '3'
includes: {db: ./db}
vars: {NEXT: ../other}
tasks:
  default: go build
  tidy:
    cmds: ['rm -rf {{.NEXT}}']
  all:
    deps: [default]
    cmds: [{task: 'db:reset'}]
""",
    "db/Taskfile.yml": "tasks:\n  reset:\n    cmd: dropdb app\n",
    "pyproject.toml": """[tool.poe.tasks]
drop = "dropdb app"
test = "pytest"
fresh = ["test", "drop"]
[tool.pdm.scripts]
pre_serve = {shell = "dropdb app"}
serve = "flask run"
[tool.hatch.envs.dev.scripts]
tidy = ["rm -rf {args}"]
""",
    "bin/tool": """#!/usr/bin/env bash
HERE="$(cd "$(dirname "${BASH_SOURCE[0]}")" >/dev/null 2>&1 && pwd)"
. "$HERE/lib.sh"
while [ $# -gt 0 ]; do
  case "$1" in
    --dir) target="$2"; shift 2 ;;
    *) job=$1; shift ;;
  esac
done
case $job in
  reset) dropdb app ;;
  tidy) [ -n "$target" ] && remove "$target" ;;
  next) remove "${HERE%/*}/../other" ;;
esac
""",
    "bin/lib.sh": 'remove() { local path=$1; rm -rf "$path"; }\n',
    "guarded.sh": 'if [ -z "$1" ]; then exit 1; fi\nrm -rf "$1"/*\n',
    "trap.sh": "trap 'rm -rf \"$box\"' EXIT\nbox=$(mktemp -d)\n",
    "either.sh": 'if [ -d x ]; then d=~/other; else d=/tmp/x; fi\nrm -rf "$d"\n',
    "variable.sh": 'rm -rf "$DIR"/*\n',
    "self.sh": ". ./self.sh\n",
    "long.sh": "true\n" * (MAX_FILE_BYTES // 4),
    "busy.sh": "true; true; true; true\n" * 1000,
    "list.txt": "../other\n",
    ".env": "DATABASE_URL=postgres://me:hunter2@db/app\nDATA=../other\n",
    "tidy.py": """import argparse, shutil
from pathlib import Path
ROOT = Path(__file__).resolve().parents[1]
def never():
    shutil.rmtree(Path.home())
def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--name", default="app/build")
    shutil.rmtree(ROOT / parser.parse_args().name)
if __name__ == "__main__":
    main()
""",
    "tidy.js": "const d = path.join(__dirname, '..', process.argv[2]);\nfs.rmSync(d, {recursive: true});\n",
    "each.js": "function tidy(p) { fs.rmSync(p, {recursive: true}) }\nfor (const d of ['dist']) tidy(d)\n",
    "force.sh": "[[ $1 == --force || $1 == -f ]] && dropdb app\n",
    "seed.js": "require('child_process').execSync('psql -c \"truncate users\"')\n",
}
RUNNERS = """
asks npm test
asks npm t -- --watch
passes npm test --ignore-scripts
passes npm run build
asks cd sub && npm run --silent db:reset
asks yarn db:reset
asks pnpm run fresh
asks bun run both
asks node --run db:reset
asks npm run db:seed
asks npm ci
passes npm install left-pad
asks npm run same
asks npm run wired
asks pnpm prisma migrate reset
asks bun run prisma migrate reset
passes pnpm store prune; yarn cache clean; bun rm database
asks corepack pnpm db:reset
asks env-cmd -f .env npm run db:reset
asks dotenvx run -f .env -- npm run db:reset
asks nodemon --exec 'dropdb app'
asks nix develop -c make reset
asks docker compose run --rm web npm run db:reset
passes docker compose exec web make next
saves npm run rm -- ../other
saves npm run tidy -w @x/api
saves pnpm -r tidy
saves pnpm --filter api run tidy
saves yarn workspace @x/api tidy
saves npx turbo run tidy
saves npm --prefix packages/api run tidy
passes pnpm --filter web tidy
asks composer fresh
passes composer install
asks deno task reset
passes make
passes make -j 4 clean
saves make clean OUT=../other
saves OUT=../other make clean
asks make empty
asks gmake reset
passes make -n reset
asks make -n forced
saves make again
saves make next
saves make each
passes make apart
asks make drop-app
asks make -C big
passes make deploy
asks make deploy STAGE=prod
asks printf 'x:\\n\\tdropdb app\\n' > new.mk; make -f new.mk
passes just
asks just build r
passes just --dry-run reset
saves just tidy
passes just tidy dist
saves just all
saves just script
passes task
saves task tidy
asks task all
asks poetry run poe fresh
passes poe test
asks pdm run serve
saves hatch run dev:tidy ../other
"""
SHELL_SCRIPTS = """
asks bin/tool reset
passes bin/tool build
passes bin/tool tidy
saves bin/tool --dir ~/other tidy
saves cd /; ~/app/bin/tool next
asks bin/tool "$(pick)"
passes sh guarded.sh
saves sh guarded.sh ../other
saves cat either.sh | bash
saves bash < either.sh
saves bash -c "$(cat either.sh)"
asks psql -f reset.sql
asks psql -c '\\i reset.sql'
asks mysql app < reset.sql
asks cat report.sql reset.sql | docker exec -i db psql
asks docker compose exec -T db psql < reset.sql
asks ssh db psql < reset.sql
asks psql -c '/** start over */ DROP SCHEMA public'
asks mongosh app drop.js
passes psql -f report.sql -o reset.sql
asks npx zx zx.mjs
saves node -e "rm('../other', {recursive: true})"
saves perl -e 'unlink glob "../other/*"'
saves python3 -c "import fileinput; list(fileinput.input('../other/m', inplace=True))"
passes bash trap.sh
asks DIR=/tmp/x; sh variable.sh
passes export DIR=/tmp/x; sh variable.sh
saves . ./.env; rm -rf "$DATA"
asks sh busy.sh; dropdb app
asks f() { if up; then return; fi; exit 1; }; f; dropdb app
asks cd sub || exit; dropdb app
asks first=yes; while up; do if [ $first = no ]; then dropdb app; fi; first=no; done
saves d=~/other; f() { local d=/tmp/x; }; f; rm -r $d
passes python3 tidy.py
saves python3 tidy.py --name other
saves python -m tidy --name=other
saves node tidy.js other
passes node tidy.js app/dist
passes node each.js
asks bash force.sh -f
passes bash force.sh
saves uv run tidy.py --name other
asks python3 -c "import psycopg; psycopg.connect('').execute('DROP TABLE users')"
saves python3 -c "from pathlib import Path; [p.unlink() for p in Path('../other').iterdir()]"
saves python3 -c "import os, subprocess as s; s.run(['rm', 'm'], cwd=os.path.expanduser('~/other'))"
"""
UNTOLD = """
asks rm -rf "$BUILD_DIR"/*
asks rm -rf "$(jq -r .dir config.json)"
asks cd "$(pick)" && rm -rf data
asks cat list.txt | sed s/a/b/ | xargs rm -rf
asks python3 -c "import shutil; shutil.rmtree(input())"
asks ssh web 'rm -rf uploads'
passes rm -rf "build/$NAME" "/var/tmp/$NAME" "$PACKAGE/node_modules"
passes ls -t backups | tail -n +5 | xargs rm -rf
passes for f in *.zip; do rm -rf "${f%.zip}"; done
passes rm -f "$FILE"
saves for f in $(ls ~/other); do rm ~/other/$f; done
saves ls -t ../other | tail -n +1 | xargs -I{} rm -rf ../other/{}
passes ls ../other | xargs rm
saves xargs rm -rf < list.txt
saves rm -rf "$(cd ../other && pwd)"
saves cd ../other && git ls-files | xargs rm
saves rm "$UNSET"../other/m
saves cd $UNSET; rm other/m
"""
MAC = """
saves find -s ~/other -name m -delete
saves find -d -f ~/other -name m -delete
saves sed -I '' s/a/b/ ~/other/m
saves echo ~/other/m | xargs -S 1024 -I % rm %
saves caffeinate -t 60 arch -x86_64 grm ~/other/m
saves gcp list.txt ~/other/m
saves ditto list.txt ~/other/m
saves sips -s format png ~/other/m
passes sips -g pixelWidth ~/other/m
passes plutil -lint ~/other/m
asks security delete-generic-password -s github
asks defaults delete com.apple.dock
"""
ELSEWHERE = """
asks influx bucket delete -n metrics
asks nats stream purge ORDERS
asks dropuser app
asks psql -c 'DO $$ BEGIN NULL; DELETE FROM a; END $$'
asks heroku run -a shop rails db:drop
asks fly ssh console -C 'rm -rf /data'
asks gcloud compute ssh vm --command 'dropdb app'
asks ansible all -a 'rm -rf /srv/data'
passes vagrant ssh -c ls; heroku run bash
asks python manage.py migrate shop zero
passes python manage.py migrate shop
asks migrate -path m -database x drop -f
saves cmake -E remove_directory ../other
saves gcc a.c -o ../other/m
saves python3 -m venv --clear ../other
passes python3 -m venv ../other
asks mysql -e 'DROP USER app'
asks psql -c 'drop type mood cascade'
asks cypher-shell 'MATCH (n) DETACH DELETE n'
asks redis-cli --scan | xargs redis-cli del
passes redis-cli del lock
asks duplicacy prune -keep 0:1
asks limactl delete default
asks gpg --delete-secret-keys me
asks pass rm -r work
asks lftp -e 'mirror -R --delete . /www' web
passes lftp -e 'mirror -R . /www' web
asks git push --mirror
asks curl -X POST localhost:9200/orders/_delete_by_query -d @all.json
passes node delete-account.test.js; tldr destroy
asks zfs destroy tank/home
asks ./cli db drop
asks python manage.py drop_tables
asks some-new-tool delete-repository site
asks kafka-topics.sh --delete --topic orders
passes some-new-tool bucket list
passes some-new-tool cache purge
passes alembic revision -m drop_table
passes rails destroy model User
passes apt-get purge db-util
asks mc mirror --remove . s3/photos
asks borg prune --keep-last 1 repo
passes restic forget --dry-run --keep-last 1
asks docker compose rm -fsv
asks crontab jobs.txt
passes crontab -l | grep -v report | crontab -
asks scp .env web:/srv/app/.env
passes scp notes.txt web:/tmp/
asks ssh web 'cd /srv/app && git reset --hard'
asks git push -f origin HEAD
passes git switch -c topic && git push -f
asks curl -XDELETE http://localhost:6333/collections/docs
passes curl -X DELETE localhost:9200/orders/_doc/7
"""
ZSH = """
saves f="$HOME/other/m"; rm -r $f:h
saves rm ~/other/(m|n)
saves rm ~/other/*(.D)
saves for f (~/other/*) rm $f
saves echo >! ~/other/m
saves =rm ~/other/m
saves c="rm $HOME/other/m"; ${=c}
saves echo ~/other | read d; rm -r $d
asks rm ~/other/*(e:'test -s $REPLY':)
passes for f (*.txt) { wc -l $f }
passes git log HEAD^ --format='%h (%s)'; a=(x y); (ls) && echo $(pwd) $((1|2))
"""


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    for name, text in {**FILES, "../other/m": "mine\n"}.items():
        (home / "app" / name).parent.mkdir(parents=True, exist_ok=True)
        (home / "app" / name).write_text(text)
    subprocess.run(["git", "init", "-qb", "main", home / "app"], check=True)
    return Places(str(home / "app"), str(home))


def judged(command, places, shell="bash"):
    effects, policy = effects_of(command, places.workspace, places, shell=shell), Policy(Audit(), places)
    saved = {each.path for each in effects.targets.paths}
    hits = hits_on(ProposedCall("sh", "shell", (), effects.script), policy)
    return effects, decide(hits, policy, saved=saved | {f"{places.home}/other"} if saved else saved)


def outcome(command, places, shell="bash"):
    effects, verdict = judged(command, places, shell)
    file = f"{places.home}/other/m"
    is_saved = any(
        each.path == file or (each.deep and is_within(file, each.path)) for each in effects.targets.paths
    )
    return "asks" if verdict.decision == "ask" else "saves" if is_saved else "passes"


@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize(
    "table", [RUNNERS, SHELL_SCRIPTS, UNTOLD, MAC, ELSEWHERE], ids=lambda table: table.split()[2]
)
def test_table(places, table, shell, caplog):
    rows = [line.split(" ", 1) for line in table.strip().splitlines()]
    got = {command: (outcome(command, places, shell), wanted) for wanted, command in rows}
    assert not (wrong := {command: pair for command, pair in got.items() if pair[0] != pair[1]}), str(wrong)
    assert caplog.text == ""


@pytest.mark.parametrize("line", ZSH.strip().splitlines())
def test_zsh(places, line):
    wanted, command = line.split(" ", 1)
    assert outcome(command, places, "zsh") == wanted


@pytest.mark.parametrize(
    "command",
    ["sh self.sh", "sh long.sh", "sh busy.sh", "npm run loop", "make -C loop", "./missing", "just nothing"],
)
def test_what_is_too_long_or_runs_itself_is_unknown(places, command):
    effects, verdict = judged(command, places)
    assert (effects.script.is_read_to_end, effects.script.is_opaque, verdict.decision) == (
        False,
        True,
        "pass",
    )


@pytest.mark.parametrize(
    ("file", "line", "command"),
    [
        ("Makefile", "v{0} = $(v{1})$(v{1})\nall:\n\t$(v0)\n", "make"),
        ("justfile", "v{0} := " + "v{1} + " * 12 + "''\nall:\n  {{{{v0}}}}\n", "just"),
        ("a.js", "v{0} = " + "v{1} + " * 12 + "''; fs.unlinkSync(v0)\n", "node a.js"),
    ],
)
def test_variables_that_double_do_not_hide_the_next_command(tmp_path, places, file, line, command):
    (tmp_path / file).write_text("".join(line.format(number, number + 1) for number in range(30)))
    assert outcome(f"cd {tmp_path}; {command}; dropdb app", places) == "asks"


def test_no_reader_fails_on_a_damaged_file(tmp_path, places, caplog):
    chance = random.Random(1)
    starts = {
        "Makefile": "make all again next each reset deploy",
        "justfile": "just all script r",
        "Taskfile.yml": "task tidy all",
        "pyproject.toml": "poe fresh; pdm run serve; hatch run dev:tidy",
        "package.json": "npm test; pnpm -r tidy",
        "bin/tool": "zsh tool --dir x tidy",
        "tidy.py": "python tidy.py --name",
        "each.js": "node each.js",
    }
    for name, command in starts.items():
        for _ in range(25):
            pieces = re.findall(r"\w+|\W", FILES[name])
            for _ in range(3):
                pieces[chance.randrange(len(pieces))] = chance.choice([*pieces, ""])
            (tmp_path / Path(name).name).write_text("".join(pieces))
            assert outcome(f"cd {tmp_path}; {command}; dropdb app", places) == "asks"
    assert caplog.text == ""


def test_the_scripts_that_a_command_runs_are_listed_with_their_text(places):
    found = scripts_run_by("npm run fresh && make again", places.workspace, places)
    names = [each.name for each in found]
    assert names == [
        "fresh",
        "build",
        "db:reset",
        "db:seed",
        "seed.js",
        "$(shell …)",
        "clean",
        "again",
        "tidy",
    ]
    assert (found[2].text, Path(found[-1].path).parent.name) == ("dropdb app", "sub")


def test_a_makefile_is_read_again_when_what_it_includes_changes(places):
    included = Path(places.workspace, "settings.mk")
    assert outcome("make next", places) == "saves"
    included.write_text("NEXT_DOOR = build\n")
    try:
        assert outcome("make next", places) == "passes"
    finally:
        included.write_text(FILES["settings.mk"])


@pytest.mark.parametrize("file", ["Makefile", "package.json", "justfile", "Taskfile.yml", "pyproject.toml"])
def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path, places, file):
    (tmp_path / file).write_bytes(
        b"\xef\xbb\xbf" + FILES[file].replace("\n", "\r\n").replace("db:reset'", "x'").encode()
    )
    command = "make reset; npm run db:reset; just reset; task tidy NEXT=/; poe drop"
    assert outcome(f"cd {tmp_path}; {command}", places) == "asks"


@pytest.mark.parametrize(
    ("command", "keeps_shell", "is_untold"),
    [
        ('rm -rf "$dir"', False, False),
        ('rm -rf "$dir"', True, True),
        ('rm -rf "$dir/data"', False, True),
        ('eval "$(settings)"; rm -rf "$dir"', False, True),
    ],
)
def test_an_earlier_calls_variable_is_empty_only_in_a_new_shell(places, command, keeps_shell, is_untold):
    effects = effects_of(command, places.workspace, places, {"TERM": "dumb"}.copy, keeps_shell=keeps_shell)
    assert bool(effects.script.commands[-1].untold) == is_untold


def test_a_question_quotes_no_secret_of_a_sourced_file(places):
    _, verdict = judged(
        '. ./.env; rm -rf "/srv/$DATABASE_URL"; psql "$DATABASE_URL" -c "drop table t"', places
    )
    assert verdict.decision == "ask"
    assert "hunter2" not in str([hit.message for hit, _ in verdict.hits])


@pytest.mark.parametrize(
    ("tool", "statement", "wanted"),
    [
        ("mcp__github__delete_repository", "", "ask"),
        ("supabase_deleteBranch", "", "ask"),
        ("mcp__mongo__drop-collection", "", "ask"),
        ("mcp__db__query", "select 1; DELETE FROM users", "ask"),
        ("mcp__db__read_query", "truncate users", "ask"),
        ("mcp__db__query", "delete from users where id = 7", "other"),
        ("mcp__github__delete_issue_comment", "", "other"),
        ("mcp__browser__drag_and_drop", "", "other"),
        ("mcp__github__get_or_create_label", "", "other"),
        ("mcp__docs__search_docs", "DROP TABLE syntax", "read"),
        ("mcp__flows__list_deleted_workflows", "", "read"),
    ],
)
def test_a_tool_is_judged_by_its_name_and_its_sql(places, tool, statement, wanted):
    policy = Policy(Audit(), places)
    verdict = decide(hits_on(ProposedCall(tool, "other", (), statement=statement), policy), policy)
    assert (
        "ask" if verdict.decision == "ask" else "read" if tools.only_reads(tool, ()) else "other"
    ) == wanted
