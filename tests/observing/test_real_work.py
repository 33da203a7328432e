"""Real tools give the same results with and without the observer."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support import debian
from tests.support.npm import node_bin
from tests.support.sandbox import PROGRAMS, wait_for
from tests.support.terminal import on_terminal

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

_C = "printf '#include <stdio.h>\\nint main(void) { puts(\"hello\"); }' > m.c; "
_GO = """package main
import ("fmt"; "os"; "runtime")
func main() {
    go func() { for { runtime.GC() } }()
    for i := 0; i < 500; i++ {
        if os.WriteFile("f", nil, 0o644) != nil || os.Remove("f") != nil { panic(i) }
    }
    fmt.Println("hello")
}"""
# Each prints "hello" if it has worked. None uses the network.
WORK = {
    "npm": """mkdir dep; echo '{"name": "dep", "version": "1.0.0"}' > dep/package.json
        echo 'console.log("hello")' > dep/index.js; npm pack --silent ./dep
        echo '{"scripts": {"test": "node -r dep -e 0"}}' > package.json
        npm install --silent --offline --no-audit ./dep-1.0.0.tgz; npm test --silent""",
    "uv": f"""uv venv -q --python {sys.executable} env
        uv run -q --offline --python env python -c 'print("hello")' """,
    "pytest with xdist": """for n in 1 2 3 4; do echo "def test_$n(tmp_path): (tmp_path / 'f').touch()"
        done > test_a.py
        pytest -q -n 2 -p no:cacheprovider | grep -q '4 passed'; echo hello""",
    "cargo": "cargo new -q --vcs none m; cd m; cargo run -q --offline | tr H h",
    "gcc and gdb": f"{_C} cc -g m.c; gdb -nx -batch -ex start -ex continue a.out | grep ^hello",
    "git": """git init -q; seq 200 | split -l1; git add .; git commit -qm hello; git gc -q; git stash -qu
        git clone -q . copy; git -C copy log --format=%s; git fsck --no-progress""",
    "go": f"cat > m.go <<'END'\n{_GO}\nEND\nCGO_ENABLED=0 go build m.go; ./m",
    "chromium": """echo '<script>document.write("hel" + "lo")</script>' > p.html
        chromium --headless --no-sandbox --disable-gpu --disable-background-networking \\
            --user-data-dir=profile --disable-component-update --no-first-run \\
            --dump-dom "file://$PWD/p.html" 2>/dev/null | grep -o hello""",
}
# The Debian package, and its program.
_NEEDS = {
    "gcc and gdb": ("gdb", "gdb"),
    "chromium": ("chromium", "chromium"),
    "go": ("golang-go", "go"),
    "cargo": ("cargo", "cargo"),
}


@pytest.mark.parametrize("name", WORK)
def test_the_same_output_and_files(own_sandbox, name):
    box, folders = own_sandbox, [PROGRAMS, node_bin()]
    if name in _NEEDS:
        package, program = _NEEDS[name]
        debian.install_unless(lambda: shutil.which(program, path="/usr/bin"), package)
    env = {
        "PATH": os.pathsep.join([*map(str, folders), "/usr/bin", "/bin"]),
        "GOCACHE": f"{box.out}/.cache/go",
    }
    (box.out / "work.sh").write_text(f"set -e\n{WORK[name]}\n")
    results = []
    for wrapper in ((), ("turnback", "run", "-q", "--")):
        finished = box.execute(*wrapper, "bash", box.out / "work.sh", env=env)
        results.append((finished.stdout, finished.stderr, sorted(os.listdir(box.root))))
        if not wrapper:
            shutil.rmtree(box.root)
            box.root.mkdir()
    assert "hello" in results[0][0]
    assert results[1] == results[0]
    assert (observed := box.json("show", "T1")["observed"])["extent"] != "none", observed


def test_ctrl_c_reaches_the_command_once_and_it_can_still_clean_up(own_sandbox):
    (own_sandbox.out / "tool.py").write_text(
        "import time\ntry:\n print('ready', flush=True); time.sleep(60)\n"
        "except KeyboardInterrupt:\n time.sleep(0.3); open('cleaned', 'w'); raise\n"
    )
    with on_terminal(
        own_sandbox, "turnback", "run", "--", "python3", str(own_sandbox.out / "tool.py")
    ) as terminal:
        terminal.expect("ready").type("\x03").expect("T1 changed 1 file")
    assert own_sandbox.json("show")["observed"]["extent"] == "whole"


def test_killing_what_the_caller_takes_for_the_command_ends_the_command(own_sandbox):
    box = own_sandbox.watch({"a": "1"})
    with box.user.client() as client:
        run = client.call("run.begin", workspace=box.root, command=["tool"])["run"]
        command = [*box.user.locations.observer_command(run), "sh", "-c", "echo $$; exec sleep 60"]
        with subprocess.Popen(command, env=box.env, stdout=subprocess.PIPE) as front:
            pid = int(front.stdout.readline())
            front.send_signal(signal.SIGKILL)
        wait_for(lambda: not os.path.exists(f"/proc/{pid}"))
