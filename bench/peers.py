"""Turnback and the tools that it is measured beside, each with a copy of the tree to itself."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.measuring import seconds
from tests.support.npm import tools_dir
from tests.support.sandbox import Sandbox, wait_for
from turnback.system.hook_program import program_path, write_program

JUJUTSU = "jujutsu=0.40.0"
# Git matches every pathspec against every path, so past this many it is quicker on the whole tree.
_MOST_PATHSPECS = 1000


class Turnback:
    """With default settings, but for the watcher if its user has set that."""

    def __init__(self, box: Sandbox) -> None:
        self.box, self.root, self.store = box, box.root, box.user.locations.state_dir
        self._calls = 0
        write_program(box.user.locations)

    def first_snapshot(self) -> None:
        self.box.turnback("watch")

    def timed_checkpoint(self, edit: Callable[[], None]) -> float:
        """The hook that follows a shell command, which has to find out what that changed."""
        return self.timed_hooks(edit)[1]

    def timed_hooks(
        self, edit: Callable[[], None], tool: str = "Bash", arguments: dict[str, str] | None = None
    ) -> tuple[float, float]:
        self._calls += 1
        arguments = arguments or {"command": "sh generate.sh && git diff --stat | tail -1"}
        call = {"tool_name": tool, "tool_input": arguments, "tool_use_id": str(self._calls)}
        before = seconds(lambda: self.hook("PreToolUse", **call))
        edit()
        return before, seconds(
            lambda: self.hook("PostToolUse", **call, tool_response={"stdout": "1 file changed"})
        )

    def hook(self, event: str, **fields: object) -> None:
        payload = {"hook_event_name": event, "session_id": str(self.root), "cwd": str(self.root), **fields}
        command = [program_path(self.box.user.locations), "claude"]
        subprocess.run(
            command, input=json.dumps(payload).encode(), env=self.box.env, stdout=subprocess.DEVNULL
        )

    def timed_undo(self, edit: Callable[[], None], paths: list[str]) -> float:
        with self.box.turn():
            edit()
        os.sync()
        return seconds(lambda: self.box.turnback("undo", "--yes"))


class ShadowGit:
    """A second git directory for the work tree, tuned and driven as opencode does it."""

    def __init__(self, root: Path, env: dict[str, str]) -> None:
        self.root, self.store, self._env = root, root.with_suffix(".git"), env
        self._git = ["git", "--git-dir", str(self.store), "--work-tree", str(root)]
        self._run("init", "-q")
        for setting in (
            "core.untrackedCache true",
            "feature.manyFiles true",
            "index.version 4",
            "index.threads true",
        ):
            self._run("config", *setting.split())

    def first_snapshot(self) -> None:
        self._run("add", "-A")
        self._run("write-tree")

    def checkpoint(self) -> str:
        listings = (["diff-files", "--name-only", "-z"], ["ls-files", "--others", "--exclude-standard", "-z"])
        options = {"cwd": self.root, "env": self._env, "stdout": subprocess.PIPE}
        listers = [subprocess.Popen([*self._git, *listing], **options) for listing in listings]
        if paths := b"".join(lister.communicate()[0] for lister in listers):
            if paths.count(0) > _MOST_PATHSPECS:
                self._run("add", "-A")
            else:
                self._on_paths(paths, "add")
        return self._run("write-tree").decode().strip()

    def timed_checkpoint(self, edit: Callable[[], None]) -> float:
        edit()
        return seconds(self.checkpoint)

    def timed_undo(self, edit: Callable[[], None], paths: list[str]) -> float:
        tree = self.checkpoint()
        edit()
        self.checkpoint()
        os.sync()
        if len(paths) > _MOST_PATHSPECS:
            return seconds(lambda: (self.checkpoint(), self._run("read-tree", "--reset", "-u", tree)))
        return seconds(
            lambda: (self.checkpoint(), self._on_paths("\0".join(paths).encode(), "checkout", tree))
        )

    def _on_paths(self, paths: bytes, *arguments: str) -> None:
        self._run(
            "--literal-pathspecs", *arguments, "--pathspec-from-file=-", "--pathspec-file-nul", stdin=paths
        )

    def _run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return _output([*self._git, *arguments], self.root, self._env, stdin)


class Jujutsu:
    def __init__(self, root: Path, env: dict[str, str], watchman_socket: str | None = None) -> None:
        self.root, self.store = root, root / ".jj"
        self._env = {
            **env,
            "WATCHMAN_SOCK": watchman_socket or "",
            "JJ_USER": "test",
            "JJ_EMAIL": "test@example.invalid",
        }
        backend = "watchman" if watchman_socket else "none"
        self._jj = [
            _jj(),
            "--config",
            "snapshot.max-new-file-size=0",
            "--config",
            f"fsmonitor.backend={backend}",
        ]

    def first_snapshot(self) -> None:
        self._run("git", "init", "--no-colocate")
        self._run("util", "snapshot")

    def timed_checkpoint(self, edit: Callable[[], None]) -> float:
        edit()
        return seconds(lambda: self._run("util", "snapshot"))

    def _run(self, *arguments: str) -> None:
        said = subprocess.run(
            [*self._jj, *arguments], cwd=self.root, env=self._env, capture_output=True, check=True
        )
        assert b"filesystem monitor" not in said.stderr, f"jj is not using Watchman: {said.stderr.decode()}"


@contextmanager
def watchman(env: dict[str, str]) -> Iterator[str]:
    """A server of our own. Yields its socket."""
    assert shutil.which("watchman"), "this benchmark needs Watchman: `apt-get install watchman`"
    with tempfile.TemporaryDirectory() as state:
        files = [f"--{name}={state}/{name}" for name in ("sockname", "statefile", "logfile", "pidfile")]
        server = subprocess.Popen(["watchman", "--foreground", *files], env=env)
        try:
            wait_for(Path(state, "sockname").exists, "Watchman")
            yield f"{state}/sockname"
        finally:
            server.terminate()
            server.wait()


def _jj() -> str:
    prefix = tools_dir() / "jujutsu"
    if not (prefix / "bin/jj").exists():
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", JUJUTSU], check=True
        )
    return str(prefix / "bin/jj")


def _output(command: list[str], cwd: Path, env: dict[str, str], stdin: bytes) -> bytes:
    return subprocess.run(command, cwd=cwd, env=env, input=stdin, capture_output=True, check=True).stdout
