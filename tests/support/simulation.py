"""Sessions of Claude Code, their background jobs and a typing user, interleaved by a seed.

Every write goes to a new file, so the simulation knows who made each change.
"""

import base64
import itertools
import json
import os
import random
import shlex
import subprocess
import time
from dataclasses import dataclass, field

from tests.support.hooked import HookedAgent
from tests.support.programs import compiled

# The kind of work, its weight, and its command. The first two write the file that they name.
_CALLS = [("edit", 5, ""), ("plain", 3, "echo x > {}"), ("read", 5, "grep -r x ."), ("tests", 2, "pytest -q")]
_CALLS += [("script", 2, "sh generate.sh")]
# Programs whose writes are known. The second writes a lock file in a folder of its own.
_KNOWN_CALLS = [("push", 1, "git push"), ("install", 1, "npm install")]
# How often Claude Code asks before an unknown program, and how often the user's editor shows its save.
_ASKS, _EDITOR_SHOWS = 0.5, 0.5
_BACK_TO_THE_TERMINAL_S = 1.2
_WRITES_ON_REQUEST = """char path[99]; setbuf(stdout, 0); puts("ready");
    while (scanf("%98s", path) == 1) { int file = creat(path, 0644); write(file, "x", 1);
    close(file); puts("done"); }"""


@dataclass
class Work:
    """A call, or the job that it became."""

    prompt: str
    kind: str
    fields: dict
    # What it has yet to write.
    path: str | None
    # How many files had been written when its dialog opened, for as long as that is open.
    waits_since: int | None = None
    approved_at: float | None = None
    # The real process, if it is observed.
    process: subprocess.Popen | None = None


@dataclass
class Session:
    name: str
    prompt: str | None = None
    prompt_id: str = ""
    call: Work | None = None
    commands: dict = field(default_factory=dict)
    # By id: the prompt, and the call that is open.
    subagents: dict = field(default_factory=dict)
    # Jobs that have ended, and that the model has yet to be told of, with their prompts.
    finished: list = field(default_factory=list)


class Simulation:
    def __init__(self, box, client, seed, *, with_evidence=False, is_observed=False):
        """`with_evidence` adds permission dialogs, editors that show a save, and known programs.

        `is_observed` runs scripts and tests as real programs, under the observer.
        """
        self.with_evidence = with_evidence
        self.shell_start = self._prepare_observer(box) if is_observed else None
        self.box, self.client, self.random = box, client, random.Random(seed)
        self.sessions = [Session(f"{seed}-{name}") for name in "abc"]
        self.numbers = itertools.count()
        # Each file's prompt, or None for the user; and whether an unknown program ran in the foreground then.
        self.writers, self.beside_script = {}, set()

    def run(self, steps):
        for _ in range(steps):
            if self.random.random() < 0.08:
                self.write_as_the_user()
            else:
                self.step(self.random.choice(self.sessions))
        for session in self.sessions:
            for call in (session.call, *(call for _, call in session.subagents.values())):
                if call:
                    self.approve(call)
                    self.end(session, call)
            for job in session.commands.values():
                self.finish(job)
            self.send(session, "SessionEnd")

    def write_as_the_user(self):
        if self.with_evidence and self.random.random() < _EDITOR_SHOWS:
            path = f"saved{next(self.numbers)}"
            self.box.write({f".{path}.swp": "swap"})
            self.write(path, None)
        else:
            self.write(f"user{next(self.numbers)}", None)

    def approve(self, call):
        if call.waits_since is not None:
            if len(self.writers) > call.waits_since:
                time.sleep(_BACK_TO_THE_TERMINAL_S)
            call.waits_since, call.approved_at = None, time.time()

    def end(self, session, call, **response):
        if not response:
            self.finish(call)
        ran = {"duration_ms": round((time.time() - call.approved_at) * 1000)} if call.approved_at else {}
        self.send(session, "PostToolUse", **call.fields, **ran, tool_response=response)

    def finish(self, work):
        if work.process:
            work.process.communicate()

    @staticmethod
    def _prepare_observer(box):
        """What Claude Code's shell runs before each command."""
        (box.out / "bin").mkdir()
        os.link(compiled(box.out / "bin/generate", _WRITES_ON_REQUEST), box.out / "bin/pytest")
        with HookedAgent(box) as agent:
            agent.start_session()
            return agent.shell_start

    def start_observed(self, command):
        process = subprocess.Popen(
            ["bash", "-c", f"{self.shell_start}\neval {shlex.quote(command)}"],
            cwd=self.box.root,
            env=self.box.env | {"PATH": f"{self.box.out}/bin:{self.box.env['PATH']}"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        assert process.stdout.readline() == b"ready\n"
        return process

    def step(self, session):
        roll = self.random.random()
        if session.commands and roll < 0.15:
            job = self.random.choice(sorted(session.commands))
            if not self.write_of(session.commands[job]):
                self.finish(session.commands[job])
                session.finished.append((job, session.commands.pop(job).prompt))
        elif session.subagents and roll < 0.4:
            self.step_subagent(session, self.random.choice(sorted(session.subagents)))
        elif session.call:
            self.step_call(session)
        elif session.prompt is None:
            self.begin_prompt(session)
        elif self.random.random() < 0.25:
            running = [{"id": job, "status": "running"} for job in (*session.commands, *session.subagents)]
            self.send(session, "Stop", background_tasks=running)
            session.prompt = None
        elif self.random.random() < 0.08:
            call = self.begin(session, session.prompt, "subagent", "Agent", {})
            job = call.fields["tool_use_id"]
            self.send(session, "PostToolUse", **call.fields, tool_response={"isAsync": True, "agentId": job})
            session.subagents[job] = (session.prompt, None)
        else:
            call = session.call = self.begin_any(session, session.prompt)
            if self.with_evidence and call.kind == "script" and self.random.random() < _ASKS:
                self.send(session, "PermissionRequest", **call.fields)
                call.waits_since = len(self.writers)

    def begin_prompt(self, session):
        if session.finished:
            job, session.prompt = session.finished.pop(0)
            text = f"<task-notification>\n<task-id>{job}</task-id>\n</task-notification>"
        elif self.random.random() < 0.3:
            session.prompt = text = f"prompt {next(self.numbers)}"
        else:
            return  # The user is reading the answer.
        session.prompt_id = str(next(self.numbers))
        self.send(session, "UserPromptSubmit", prompt=text)

    def step_call(self, session):
        call = session.call
        if call.waits_since is not None:
            self.approve(call)
        elif call.kind in ("plain", "script", "tests") and self.random.random() < 0.15:
            job = call.fields["tool_use_id"]
            self.end(session, call, backgroundTaskId=job)
            session.commands[job], session.call = call, None
        elif not self.write_of(call):
            self.end(session, call)
            session.call = None

    def step_subagent(self, session, job):
        prompt, call = session.subagents[job]
        if call is None and self.random.random() < 0.3:
            self.send(session, "SubagentStop", agent_id=job)
            session.finished.append((job, session.subagents.pop(job)[0]))
        elif call is None:
            session.subagents[job] = (prompt, self.begin_any(session, prompt, agent_id=job))
        elif not self.write_of(call):
            self.end(session, call)
            session.subagents[job] = (prompt, None)

    def begin_any(self, session, prompt, **fields):
        calls = _CALLS + _KNOWN_CALLS * self.with_evidence
        ((kind, _, command),) = self.random.choices(calls, [weight for _, weight, _ in calls])
        path = f"{kind}{next(self.numbers)}" + "/package-lock.json" * (kind == "install")
        if is_observed := self.shell_start and kind in ("script", "tests"):
            command = f"{'generate' if kind == 'script' else command} {path}.py"
        tool = ("Bash", {"command": command.format(path)}) if command else ("Write", {"file_path": path})
        call = self.begin(session, prompt, kind, *tool, **fields)
        writes_nothing = kind in ("read", "push") or (kind == "tests" and self.random.random() < 0.9)
        call.path = None if writes_nothing else path
        call.process = self.start_observed(command) if is_observed else None
        return call

    def begin(self, session, prompt, kind, tool, arguments, **fields):
        fields |= {"tool_name": tool, "tool_input": arguments, "tool_use_id": f"c{next(self.numbers)}"}
        self.send(session, "PreToolUse", **fields)
        return Work(prompt, kind, fields, None)

    def write_of(self, work):
        path, work.path = work.path, None
        if path:
            self.write(path, work.prompt, work.process)
        return path

    def write(self, path, writer, process=None):
        if process:
            process.stdin.write(f"{path}\n".encode())
            assert process.stdout.readline() == b"done\n"
        else:
            self.box.write({path: "x"})
        self.writers[path] = writer
        calls = [
            call for each in self.sessions for call in (each.call, *(c for _, c in each.subagents.values()))
        ]
        if any(call and call.kind == "script" and call.waits_since is None for call in calls):
            self.beside_script.add(path)

    def send(self, session, event, **fields):
        payload = {"hook_event_name": event, "session_id": session.name, "prompt_id": session.prompt_id}
        encoded = base64.b64encode(json.dumps({**payload, "cwd": str(self.box.root), **fields}).encode())
        self.client.call("hook", agent="claude", payload_b64=encoded.decode())

    def credits(self):
        """For each file: `right`, `unsure`, `nobody` (an agent's, recorded as `outside`) or `wrong`."""
        found = {}
        for turn in self.box.turns():
            owner = None if turn["kind"] == "outside" else turn["label"]
            for change in self.box.call("show", turn=turn["id"])["changes"]:
                if change["path"] not in self.writers:
                    continue  # The folder of a lock file, or an editor's own file.
                is_right = self.writers[change["path"]] == owner
                verdict = "right" if is_right else "wrong" if owner else "nobody"
                found[change["path"]] = "unsure" if change["attribution"] == "unsure" else verdict
        return found

    def left_unnamed(self):
        """The files that an undo of their prompt would neither take back, nor stop at, nor name."""
        turns, unnamed = self.box.turns(), []
        holders = {c["path"]: t["id"] for t in turns for c in self.box.call("show", turn=t["id"])["changes"]}
        for turn in (turn for turn in turns if turn["kind"] == "agent"):
            plan = self.box.call("undo", turns=[turn["id"]], dry_run=True)
            told = {detail["path"] for detail in plan["details"]}
            words = " ".join(plan["notes"]).replace(",", " ").replace("`", " ").split()
            unnamed += [
                path
                for path, writer in self.writers.items()
                if writer == turn["label"]
                and path not in told
                and path not in words
                and holders[path] not in words
            ]
        return unnamed
