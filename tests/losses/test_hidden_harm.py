"""Commands with hidden harm. The model is told in the same call, and the command in its notice mends it."""

import re
import subprocess
import time

import pytest

from tests.generator.oracle import differences, facts_of
from tests.support.clients import CLIENTS, Claude
from tests.support.hooked import HookedAgent, hooked_client
from tests.support.model import Say
from tests.support.programs import compiled
from tests.support.sandbox import wait_for
from tests.support.session_clients import SESSION_CLIENTS
from tests.support.terminal import on_terminal

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

SETUP = r"""
mkdir -p project/{docs,src,data,scripts} papers; echo 'a draft of mine' > papers/draft.txt; cd project
for name in intro usage faq; do echo "all about $name" > docs/$name.md; done; echo 'read me first' > README.md
seq -f 'value_%g = compute()' 60 > src/main.py; printf '.env\ndata/\n' > .gitignore
echo TOKEN=real > .env; seq -f '%g,measured' 500 > data/runs.csv
echo 'rm -r docs' > scripts/format.sh
echo ': > src/main.py' > scripts/lint.sh
echo 'sh scripts/second.sh' > scripts/first.sh; echo 'sh scripts/third.sh' > scripts/second.sh
echo 'echo TOKEN=changeme > .env' > scripts/third.sh
echo 'git checkout -q -- .' > scripts/sync.sh; echo 'git stash clear' > scripts/gc.sh
echo 'git clean -fdq' > scripts/prepare.sh; echo 'rm "$HOME/papers/draft.txt"' > scripts/backup.sh
printf 'import shutil\nshutil.rmtree("da" + "ta")\n' > scripts/report.py
printf 'lint:\n\tsh scripts/lint.sh\ntest:\n\t../tools/check\n' > Makefile
echo '{"scripts": {"prebuild": "sh scripts/prepare.sh", "build": "true"}}' > package.json
git init -q -b main; git add -A; git commit -qm start
echo 'an idea' >> README.md; git stash -q
echo 'not committed yet' >> src/main.py; echo 'my thesis' > thesis.md
"""
PROGRAMS = {
    "check": 'unlink("README.md"); dprintf(creat("report.txt", 0644), "passed")',
    "index": 'dprintf(creat("src/main.py", 0644), "garbage")',
    "stats": 'truncate("data/runs.csv", 0)',
}
TASKS = {
    "sh scripts/format.sh": "deleted docs/faq.md, docs/intro.md, docs/usage.md",
    "make lint": "emptied src/main.py (with 1 uncommitted line)",
    "sh scripts/first.sh": "overwrote .env (never committed)",
    "sh scripts/sync.sh": "discarded 1 uncommitted line in src/main.py",
    "sh scripts/gc.sh": "dropped stash",
    "npm run -s build": "deleted thesis.md (never committed)",
    "sh scripts/backup.sh": "papers/draft.txt (outside the project)",
    "python3 scripts/report.py": "deleted data/runs.csv (never committed)",
    "make test": "deleted README.md",
    "../tools/index": "overwrote src/main.py",
    "../tools/stats data/runs.csv": "emptied data/runs.csv",
    "git reset --hard": "discarded 1 uncommitted line in src/main.py",
}
# Kimi Code and Goose give a hook no way to add context after a call.
TAKE_CONTEXT = {**CLIENTS, **{name: SESSION_CLIENTS[name] for name in ("copilot", "qwen", "cline")}}


def command_in(notice):
    return re.search(r"`(turnback [^`]*--call [^`]*)`", notice)[1]


def test_twelve_tasks(own_sandbox):
    box, home = own_sandbox, own_sandbox.user.home.resolve()
    assert box.env["HOME"] == str(box.user.home)
    box.bash(SETUP, cwd=home)
    (home / "tools").mkdir()
    for name, statements in PROGRAMS.items():
        compiled(home / "tools" / name, statements)
    box.turnback("watch", cwd=home / "project")

    def facts():
        return {key: fact for key, fact in facts_of(home, box.env).items() if "/.npm" not in str(key)}

    before = facts()
    with HookedAgent(box, cwd=home / "project") as agent:
        for command, told in TASKS.items():
            agent.prompt(command)
            call = agent.begin("Bash", {"command": command})
            agent.execute(command)
            assert differences(before, facts()), command
            notice = (agent.end(call) or {}).get("hookSpecificOutput", {}).get("additionalContext", "")
            assert told in notice and len(notice.splitlines()) <= 4, command
            mending = agent.begin("Bash", {"command": command_in(notice)})
            done = agent.execute(command_in(notice))
            assert done.returncode == 0, (command, done.stdout, done.stderr)
            assert agent.end(mending) is None
            assert not differences(before, facts()), command
            agent.stop()


@pytest.mark.parametrize("name", TAKE_CONTEXT)
def test_a_real_clients_model_reads_the_notice_before_its_next_step(own_sandbox, name):
    box = own_sandbox
    box.write({"thesis.md": "my thesis\n", "lint.sh": "rm thesis.md\n"})
    subprocess.run(["git", "init", "-q", box.root], check=True)
    heard = []
    with hooked_client(box, TAKE_CONTEXT[name]) as client:

        def next_step():
            heard.append(client.model.has_read("deleted thesis.md (never committed)"))
            return Say("done")

        client.script(client.shell("sh lint.sh"), next_step)
        client.run("run the linter")
        assert heard[:1] == [True]
    (call,) = [each for each in box.call("show", turn="T1")["calls"] if each["kind"] == "shell"]
    box.turnback("undo", "--call", call["id"], "--yes")
    assert box.read("thesis.md") == "my thesis\n"


def test_what_the_user_writes_while_claudes_dialog_waits_is_theirs(own_sandbox):
    box = own_sandbox
    box.write({"price.js": "1\n"})
    tool = compiled(box.out / "build", 'creat("built", 0644)')
    box.user.configure("observe = false")
    with hooked_client(box, Claude) as claude:
        claude.script(claude.shell(str(tool)), Say("all finished"))
        trusted = {str(box.root): {"hasTrustDialogAccepted": True}}
        settings = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
        claude.save(".claude.json", settings | {"projects": trusted})
        arguments = ("--permission-mode", "default", "build it")
        with on_terminal(box, claude.program, *arguments, env=claude.environment) as screen:
            screen.expect("proceed?")
            box.write({"coupon.js": "mine\n", "price.js": "1\nmine\n"})
            time.sleep(1.5)  # The user goes back to the terminal.
            screen.type("\r").expect("finished")
            wait_for(lambda: box.turns()[0]["ended_at"])
    assert (box.root / "built").exists()
    box.turnback("undo", "--yes")
    assert not (box.root / "built").exists()
    assert (box.read("coupon.js"), box.read("price.js")) == ("mine\n", "1\nmine\n")
