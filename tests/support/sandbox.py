"""A throwaway user with a real daemon, and a workspace of theirs."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from turnback import Client
from turnback.launch import daemon_command, is_running, wait_until_gone
from turnback.paths import Locations

PROGRAMS = Path(sys.executable).parent
# Under root, this prefix gives a program another user id and no privileges. It still owns the test's files.
AS_AN_ORDINARY_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"] if os.getuid() == 0 else []


def wait_for(condition, what="the condition", patience_s=30):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


class User:
    """A home directory, a Turnback home, and the daemon that serves them."""

    def __init__(self, base, config="", turnback_home="turnback"):
        self.home = base / "home"
        self.turnback_home = base / turnback_home
        self.home.mkdir(parents=True, exist_ok=True)
        self.turnback_home.mkdir(parents=True, exist_ok=True)
        self.locations = Locations.under(self.turnback_home)
        self.env = {
            "HOME": str(self.home),
            "TURNBACK_HOME": str(self.turnback_home),
            "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        identity = "[user]\nname = test\nemail = test@example.invalid\n"
        (self.home / ".gitconfig").write_text(f"{identity}[init]\ndefaultBranch = main\n[gc]\nauto = 0\n")
        if config:
            self.configure(config)

    def configure(self, text):
        self.locations.config_file.write_text(text)

    @property
    def daemon_pid(self):
        """None also in the instant between a daemon's taking the lock and writing its pid."""
        written = self.locations.lock_file.read_text() if is_running(self.locations) else ""
        return int(written) if written else None

    def start(self):
        if not is_running(self.locations):
            subprocess.run([*daemon_command(self.locations), "--detach"], env=self.env, check=True)

    def stop(self, how=signal.SIGTERM):
        if pid := self.daemon_pid:
            os.kill(pid, signal.SIGCONT)
            os.kill(pid, how)
            wait_until_gone(pid)

    def client(self, **options):
        self.start()
        return Client(self.turnback_home, start=False, **options)

    def log(self):
        return self.locations.log_file.read_text() if self.locations.log_file.exists() else ""


class Sandbox:
    """`root` is an empty folder, not watched yet. `out` is scratch space beside it."""

    def __init__(self, user, base, root=None):
        self.user = user
        self.root = root or base.resolve() / "project"
        self.out = base.resolve() / "out"
        self.root.mkdir(parents=True)
        self.out.mkdir()
        self.env = {**user.env, "OUT": str(self.out)}

    @property
    def agent_shell(self):
        return self.env.get("AGENT_SHELL", "bash")

    def call(self, method, /, **params):
        """A method of the socket, on this workspace."""
        with self.user.client() as client:
            return client.call(method, **{"workspace": self.root, **params})

    def watch(self, files=None):
        self.write(files or {})
        self.call("watch")
        return self

    def write(self, files):
        """`files` maps each path to text, bytes, or None to delete it."""
        for name, content in files.items():
            path = self.root / name
            if content is None:
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return (self.root / name).read_text()

    @contextmanager
    def turn(self, label="test", **params):
        """What is changed inside is one `run` turn."""
        with self.user.client() as client:
            run = client.call("run.begin", workspace=self.root, command=[label], **params)["run"]
            yield
            client.call("run.end", workspace=self.root, run=run, exit_code=0)

    def turns(self):
        """Oldest first."""
        return self.call("log", limit=1000)["turns"][::-1]

    def journal(self):
        directory = self.journal_dir()
        segments = sorted(directory.glob("*.jsonl"))
        return [json.loads(line) for segment in segments for line in segment.read_bytes().splitlines()]

    def execute(self, *command, status=0, cwd=None, env=None, **options):
        """Runs a program as this user, and requires that exit `status` unless it is None."""
        finished = subprocess.run(
            command,
            cwd=cwd or (self.root if self.root.is_dir() else self.out),
            env={**self.env, **(env or {})},
            capture_output=True,
            **{"text": True, "errors": "surrogateescape", **options}
            if options.get("text", True)
            else options,
            **{} if "input" in options or "stdin" in options else {"stdin": subprocess.DEVNULL},
        )
        assert status in (None, finished.returncode), (
            f"{command} exited {finished.returncode}:\n{finished.stdout}\n{finished.stderr}"
        )
        return finished

    def journal_dir(self):
        return Path(self.call("status")["workspace"]["journal_dir"])

    def turnback(self, *arguments, **options):
        return self.execute(PROGRAMS / "turnback", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.turnback("--json", *arguments, **options).stdout)

    def bash(self, script, **options):
        return self.execute("bash", "-ec", script, **options)
