"""What a command can change. These are only read, never run."""

import pytest

from turnbackd.history.path_patterns import covers
from turnbackd.shell.analysis import analyse
from turnbackd.shell.places import Places
from turnbackd.shell.reach import reach_of

READS = r"""
grep -rn 'rm -rf' . | head -5
cd src && ls -la 2>/dev/null; cat a.py | wc -l
git -C sub log --oneline && git status --short; git branch -a; git stash list
find . -name '*.py' | xargs grep -l TODO
find . -type f -exec wc -l {} +
sed -n '10,20p' a.py; awk -F, '$2 > 3 {print $1}' a.csv
sed -n -e '/we/,/^e/{s|w\|e|we|gp;}' -e '$=' we; sed '1i we' a; sed -E ':a;N;$!ba;y/we/ew/' a
git -c color.ui=never -c core.pager=cat grep -n word
bash -c 'cat a; sleep 100'
for f in a b; do cat $f; done
timeout 5 curl -s http://localhost:3000 | jq .
gh pr checks 12 --watch; gh run view 3 --log | tail
docker compose logs -f web; docker ps; kubectl -n shop get pods
pip list; npm ls react; tar tzf a.tgz; unzip -l a.zip; kill 4242
curl -s localhost | python3 -m json.tool
python3 --version; command -v node; [ -f a ] && echo yes
"""
SELDOM = """
pytest -q -x tests/ 2>&1 | tail -20
python -m pytest; python3 -m mypy .
uv run pytest -k update_user
npx tsc --noEmit && npm run lint && npm test -- --runInBand
cargo test && cargo clippy; cargo fmt --check; go vet ./...
ruff check . && ruff format --check .
make test lint
export PATH=.venv/bin:$PATH; pytest
make -j 4 test
source .venv/bin/activate && pytest -q
./gradlew test
.venv/bin/ruff check --output-format json
"""
ANYTHING = """
sh generate.sh
source setup.sh
gh pr checkout 12
docker compose up
npm install list
tar xf list.tar
go test ./... -update
tox -e format
make
make build test
npm install
npm run dev
npm run lint:fix
npm test -- -u
ruff check --fix .
ruff format .
npx prettier --write .
pytest --snapshot-update
tsc
git checkout main
git branch -D old
git stash
git diff --output=patch
python -c 'import os; os.remove("a"); open(input(), "w")'
awk '{print > $1}' list
sed -n 'w copy' a
sed -n 1wcopy a
sed 's|a|b|w copy' a
sed -n --expression='2!w copy' a
sed -n -e p -e'W copy' a
sed 's|^|touch |e' a
sed "$SCRIPT" a
awk '{printf("a;b") > "copy"}' a
PATH=bin:$PATH cat a
export PATH=bin:$PATH; cat a
GIT_EXTERNAL_DIFF=./tool git diff
git -c diff.external=./tool diff
git grep -O./tool word
rg --pre ./tool word
curl --trace log localhost
cp -b a b
install -d a/b
ln -s a link; echo x > link
cat list | xargs rm
rm "$UNSET"
for i in $(seq 100); do touch f$i; done
touch f{1..9}
i=0; while true; do touch f$i; i=$((i+1)); done
tar xf a.tar
docker run -v .:/w image cat /w/a
./grep x
python -m test
python3 -m sort data
python -m export
python -m watch
echo 'unclosed
"""


def reach(command, root="/work"):
    return reach_of(analyse(command, root, Places(root, "/home/u")))


@pytest.mark.parametrize(
    ("commands", "others"), [(READS, "nothing"), (SELDOM, "seldom"), (ANYTHING, "anything")]
)
def test_what_a_command_may_change_unnamed(commands, others):
    found = {command: reach(command) for command in commands.strip().splitlines()}
    assert {command: each.scope for command, each in found.items() if each.scope != others} == {}
    assert others == "anything" or not any(each.writes for each in found.values())


@pytest.mark.parametrize(
    ("command", "written", "spared"),
    [
        ("cd src; rm -r old", "src/old src/old/a", "old src/older"),
        ("mv a lib", "a lib/a", "lib/b"),
        ("cp -r lib/. src", "src/a", "lib/a"),
        ("mv help docs", "help docs", "a"),
        ("sort --out=b a", "b", "a"),
        ("sed -i '' -e s/we/e/ f", "f", "g"),
        ("rm *.log", "a.log", "src/a.log a.py"),
        ("find src -name '*.orig' -delete", "src/a.orig src/x/y/a.orig", "a.orig src/a.py"),
        ("cat > 'app/[id].tsx' <<'E'\nrm b\nE", "app/[id].tsx", "b"),
        ("chmod +x run; rmdir lib; mkdir -p src", "run lib", "src/a +x"),
        ("sed -i.bak s/a/b/ f", "f f.bak", "g"),
    ],
)
def test_plain_writes(tmp_path, command, written, spared):
    (tmp_path / "lib").mkdir()
    (tmp_path / "src").mkdir()
    found = reach(command, str(tmp_path))
    paths = [*written.split(), *spared.split()]
    covered = [
        p for p in paths if any(covers(w, f"{tmp_path}/{p}", is_directory=False) for w in found.writes)
    ]
    assert (found.scope, covered) == ("nothing", written.split())


def test_only_a_command_that_is_left_running_detaches():
    commands = ["npm run dev > log &", "(sleep 1; rm a) & echo x", "a & b & wait", "a && b 2>&1"]
    assert [reach(command).detaches for command in commands] == [True, True, False, False]
