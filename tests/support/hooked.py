"""A stand-in for an agent: a process of its own that runs the installed hook, with documented payloads.

    with HookedAgent(sandbox) as agent:
        agent.prompt("fix it")
        agent.write("a.txt", "new")
        agent.shell("rm b.txt")
        agent.stop()

Since it is not the test's process, the test goes on counting as the user.
"""

import itertools
import json
import shlex
import subprocess
import sys
import uuid
from contextlib import contextmanager
from types import SimpleNamespace

from turnback.install.agents import AGENTS
from turnback.system.hook_program import program_path, write_program

_RUNS_COMMANDS = """
import json, subprocess, sys
for line in sys.stdin:
    command, cwd, stdin = json.loads(line)
    if stdin is None:
        subprocess.Popen(command, shell=True, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        command, stdin = "true", ""
    done = subprocess.run(command, shell=True, cwd=cwd, input=stdin, capture_output=True, encoding="utf-8")
    print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)
"""
_CURSOR_EVENTS = {"UserPromptSubmit": "beforeSubmitPrompt"}
_CURSOR_TOOLS = {"Bash": "Shell"}


class HookedAgent:
    """`send` takes any agent's payload. The other methods speak for `claude`, `codex` and `cursor`."""

    def __init__(self, sandbox, name="claude", *, session=None, cwd=None, wrapper=()):
        self.sandbox, self.name = sandbox, name
        self.session = session or str(uuid.uuid4())
        self.cwd = cwd or sandbox.root
        self.prompt_id = None
        self._numbers = itertools.count(1)
        self._env_file = sandbox.out / f"env-{uuid.uuid4()}"
        write_program(sandbox.user.locations)
        self.process = subprocess.Popen(
            [*wrapper, sys.executable, "-IS", "-c", _RUNS_COMMANDS],
            cwd=sandbox.root,
            env=sandbox.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self.process.stdin.closed:
            self.process.communicate()

    def execute(self, command, stdin=""):
        """Runs a shell command as the agent's child, and tells no hook of it."""
        print(json.dumps([command, str(self.cwd), stdin]), file=self.process.stdin, flush=True)
        return subprocess.CompletedProcess(command, *json.loads(self.process.stdout.readline()))

    def start(self, command):
        """Like `execute`, but it goes on in the background."""
        self.execute(command, stdin=None)

    def start_session(self):
        """Lets the daemon write to the file that Claude Code's shell reads before each command."""
        self._env_file.touch()
        self.send(
            self.payload("SessionStart"),
            prefix=f"export CLAUDE_ENV_FILE={shlex.quote(str(self._env_file))}; ",
        )

    @property
    def shell_start(self):
        return self._env_file.read_text()

    def execute_as_claude(self, command):
        """Like `execute`, in a shell that has read that file, and so may run under the observer."""
        text = f"{self.shell_start}\neval {shlex.quote(command)} </dev/null"
        return self.execute(f"{self.sandbox.agent_shell} -c {shlex.quote(text)}")

    def send(self, payload, hook=None, prefix=""):
        """The hook's reply, or None if it is silent. `payload` may be text."""
        name, program = hook or self.name, program_path(self.sandbox.user.locations)
        connection = AGENTS[name].connection if name in AGENTS else None
        command = connection.command(program) if hasattr(connection, "command") else f"'{program}' {name}"
        finished = self.execute(
            prefix + command, payload if isinstance(payload, str) else json.dumps(payload)
        )
        assert (finished.returncode, finished.stderr) == (0, "")
        return json.loads(finished.stdout) if finished.stdout else None

    def payload(self, event, **fields):
        if self.name != "cursor":
            prompt_key = "turn_id" if self.name == "codex" else "prompt_id"
            common = {"session_id": self.session, prompt_key: self.prompt_id, "cwd": str(self.cwd)}
            return {"hook_event_name": event, **common, **fields}
        if "tool_name" in fields:
            fields["tool_name"] = _CURSOR_TOOLS.get(fields["tool_name"], fields["tool_name"])
        return {
            "hook_event_name": _CURSOR_EVENTS.get(event, event[0].lower() + event[1:]),
            "conversation_id": self.session,
            "generation_id": self.prompt_id,
            "cursor_version": "3.0.0",
            "workspace_roots": [str(self.cwd)],
            **fields,
        }

    def event(self, event, **fields):
        return self.send(self.payload(event, **fields))

    def prompt(self, text="do it"):
        self.prompt_id = f"prompt-{next(self._numbers)}"
        return self.event("UserPromptSubmit", prompt=text)

    def stop(self, **fields):
        return self.event("Stop", **fields)

    def begin(self, tool, arguments, **fields):
        """Returns the call: its `fields` for `end`, and the hook's `reply`."""
        fields = {
            "tool_name": tool,
            "tool_input": arguments,
            "tool_use_id": f"c{next(self._numbers)}",
            **fields,
        }
        return SimpleNamespace(fields=fields, reply=self.event("PreToolUse", **fields))

    def end(self, call, event="PostToolUse", **fields):
        return self.event(event, **call.fields, **fields)

    @contextmanager
    def call(self, tool, arguments, **fields):
        call = self.begin(tool, arguments, **fields)
        yield call
        self.end(call)

    def write(self, path, content, **fields):
        target = self.cwd / path
        tool = ("Write", {"file_path": str(target), "content": content})
        if self.name == "codex":
            tool = ("apply_patch", {"command": f"*** Begin Patch\n*** Add File: {path}\n*** End Patch"})
        with self.call(*tool, **fields):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(content)

    def shell(self, command, **fields):
        call = self.begin("Bash", {"command": command}, **fields)
        finished = self.execute(command)
        self.end(call, tool_response={"stdout": finished.stdout, "stderr": finished.stderr})
        return finished


def hooked_client(sandbox, client_class):
    """A real client for this sandbox's user, with the hooks that `hooks install` writes."""
    client = client_class(sandbox.user.home, sandbox.root)
    client.environment["TURNBACK_HOME"] = str(sandbox.user.turnback_home)
    sandbox.turnback("hooks", "install", client.name, "--yes")
    return client
