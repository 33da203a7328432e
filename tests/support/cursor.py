"""Cursor's own hook runner, from its SDK. This plays the agent, which runs on Cursor's servers."""

import itertools
import json
import subprocess
from pathlib import Path

from tests.support.npm import node_bin, npm_install

SDK = "@cursor/sdk@1.5.3"


class CursorRunner:
    """`transport` is how the event reaches a hook: "heredoc" or "stdin"."""

    def __init__(self, sandbox, transport="heredoc", shell="/bin/bash"):
        package = npm_install(SDK, "--ignore-scripts").parent / "@cursor/sdk"
        self._numbers, self._generation = itertools.count(1), None
        self._process = subprocess.Popen(
            [node_bin() / "node", Path(__file__).with_name("cursor_runner.cjs"), package, transport],
            cwd=sandbox.root,
            env={**sandbox.env, "SHELL": shell, "TMPDIR": str(sandbox.out)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert json.loads(self._process.stdout.readline()) == [], "Cursor refuses these settings"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def event(self, name, **fields):
        """The hooks' replies, as Cursor has validated and merged them. None if there is no valid one."""
        ids = {"conversation_id": "conversation", "generation_id": self._generation}
        print(json.dumps([name, ids | fields]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def prompt(self, text):
        self._generation = f"generation-{next(self._numbers)}"
        return self.event("beforeSubmitPrompt", prompt=text)

    def stop(self):
        return self.event("stop", status="completed", loop_count=0)

    def shell(self, command):
        """A whole call. Returns the reply that denied it, or else the reply to its end."""
        call = {"tool_name": "Shell", "tool_use_id": f"call-{next(self._numbers)}", "cwd": ""}
        call["tool_input"] = {"command": command, "cwd": ""}
        if (verdict := self.event("preToolUse", **call)).get("permission") == "deny":
            refusal = {"error_message": verdict["user_message"], "failure_type": "permission_denied"}
            self.event("postToolUseFailure", **call, **refusal)
            return verdict
        done = self.event("run", command=command)
        if done["status"]:
            return self.event(
                "postToolUseFailure", **call, error_message=done["stderr"], failure_type="error"
            )
        return self.event(
            "postToolUse", **call, tool_output=json.dumps({"output": done["stdout"], "exitCode": 0})
        )
