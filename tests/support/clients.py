"""The real agent clients, at pinned versions, talking to a scripted model. Mark tests that use them `full`.

    with CLIENTS["codex"](home, project) as codex:    # Before `hooks install`: it writes the settings.
        codex.script(codex.write("a.txt", "one\\n"), codex.shell("rm b.txt"), Say("all done"))
        codex.run("do the task")

To have something else launch the client, give it `command(prompt)` and `environment`.
"""

import json
import os
import subprocess

from tests.support.model import ScriptedModel, Tool
from tests.support.npm import node_bin, npm_install, pnpm_install


class RealClient:
    name = package = ""
    npm_flags = ()
    resume_words = ("--continue",)

    def __init__(self, home, project):
        self.home, self.project = home, project
        programs = self.install()
        self.program = str(programs / self.name)
        self.model = ScriptedModel()
        # Codex refuses to set itself up if its home is below the temporary folder.
        temporary = home.with_name(f"{home.name}-tmp")
        temporary.mkdir(parents=True, exist_ok=True)
        # Nothing is inherited, so that no real key or setting can be picked up.
        self.environment = {
            "HOME": str(home),
            "TMPDIR": str(temporary),
            "PATH": os.pathsep.join([str(programs), str(node_bin()), "/usr/bin", "/bin"]),
            "LANG": "C.UTF-8",
            "NO_COLOR": "1",
            **self.configure(),
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.model.close()

    def install(self):
        return npm_install(self.package, *self.npm_flags)

    def script(self, *steps):
        """Adds steps, or lists of them. A function is called when its time comes, and returns the step."""
        for step in steps:
            self.model.steps += step if isinstance(step, list) else [step]

    def run(self, prompt, *, wrapper=(), environment=None, resume=False):
        """Runs the client headless, to a successful end. `resume` goes on with its latest session."""
        finished = subprocess.run(
            [*wrapper, *self.command(prompt, *(self.resume_words if resume else ()))],
            cwd=self.project,
            env={**self.environment, "PWD": str(self.project), **(environment or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished

    def make_default(self):
        """Has the scripted model chosen with no flag, as a task's preset gives none."""

    def trust_project(self):
        """Has it run the hooks in the project's settings."""

    def save(self, relative, content):
        path = self.home / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))


class Claude(RealClient):
    name, package = "claude", "@anthropic-ai/claude-code@2.1.358"

    def configure(self):
        return {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "SHELL": "/bin/bash",
        }

    def command(self, prompt, *more):
        flags = ["--allowedTools", "Bash,Agent,Monitor,Skill,Workflow", "--permission-mode", "acceptEdits"]
        return [self.program, *flags, *more, "-p", prompt]

    def write(self, path, content):
        return Tool("Write", {"file_path": str(self.project / path), "content": content})

    def edit(self, path, old_line, new_line):
        change = {"old_string": old_line, "new_string": new_line}
        return Tool("Edit", {"file_path": str(self.project / path), **change})

    def shell(self, command, **options):
        return Tool("Bash", {"command": command, **options})

    def subagent(self, task, *steps, in_background=True):
        self.model.subagents[task] = list(steps)
        kind = {"subagent_type": "general-purpose", "run_in_background": in_background}
        return Tool("Agent", {"description": "help", "prompt": task, **kind})


class Codex(RealClient):
    name, package = "codex", "@openai/codex@0.177.3"
    resume_words = ("resume", "--last")

    def configure(self):
        self.save(
            ".codex/config.toml",
            'model = "gpt-5.5"\nmodel_provider = "mock"\ncheck_for_update_on_startup = false\n'
            # Its sandbox makes a `.git` in each folder that it may write, which stays if it is killed.
            "[sandbox_workspace_write]\nexclude_slash_tmp = true\n"
            "[analytics]\nenabled = false\n[features]\nplugins = false\n"
            f'[model_providers.mock]\nname = "mock"\nbase_url = "{self.model.url}/v1"\n'
            'env_key = "MOCK_KEY"\nwire_api = "responses"\n',
        )
        return {"MOCK_KEY": "dummy"}

    def trust_project(self):
        with open(self.home / ".codex/config.toml", "a") as config:
            config.write(f'[projects."{self.project}"]\ntrust_level = "trusted"\n')

    def command(self, prompt, *more):
        flags = ["-s", "workspace-write", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"]
        return [self.program, "exec", *flags, *more, prompt]

    def write(self, path, content):
        return self._patch(f"*** Add File: {path}", *(f"+{line}" for line in content.splitlines()))

    def edit(self, path, old_line, new_line):
        return self._patch(f"*** Update File: {path}", "@@", f"-{old_line}", f"+{new_line}")

    def shell(self, command, **options):
        return Tool("exec_command", {"cmd": command, "login": False, **options})

    def subagent(self, task):
        return Tool("spawn_agent", {"message": task}, namespace="multi_agent_v1")

    def _patch(self, *lines):
        return Tool("apply_patch", "\n".join(["*** Begin Patch", *lines, "*** End Patch\n"]))


class Gemini(RealClient):
    name, package = "gemini", "@google/gemini-cli@0.72.0"
    resume_words = ("--resume", "latest")

    def configure(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        self.save(
            ".gemini/settings.json", "// A comment, which Gemini allows.\n" + json.dumps(settings, indent=2)
        )
        return {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def make_default(self):
        self.environment["GEMINI_MODEL"] = "gemini-2.5-flash"

    def command(self, prompt, *more):
        return [self.program, "-m", "gemini-2.5-flash", "--approval-mode", "yolo", *more, "-p", prompt]

    def write(self, path, content):
        return Tool("write_file", {"file_path": path, "content": content})

    def edit(self, path, old_line, new_line):
        return Tool(
            "replace", {"file_path": path, "old_string": old_line, "new_string": new_line, "instruction": "x"}
        )

    def shell(self, command):
        return Tool("run_shell_command", {"command": command})


class Pi(RealClient):
    name, package = "pi", "@earendil-works/pi-coding-agent@1.10.0"

    def configure(self):
        provider = {"baseUrl": f"{self.model.url}/v1", "api": "openai-completions", "apiKey": "dummy"}
        self.save(".pi/agent/models.json", {"providers": {"mock": {**provider, "models": [{"id": "m"}]}}})
        return {"PI_OFFLINE": "1"}

    def make_default(self):
        self.save(".pi/agent/settings.json", {"defaultProvider": "mock", "defaultModel": "m"})

    def command(self, prompt, *more):
        return [self.program, "--provider", "mock", "--model", "m", *more, "-p", prompt]

    def write(self, path, content):
        return Tool("write", {"path": path, "content": content})

    def edit(self, path, old_line, new_line):
        return Tool("edit", {"path": path, "edits": [{"oldText": old_line, "newText": new_line}]})

    def shell(self, command):
        return Tool("bash", {"command": command})


class Opencode(RealClient):
    name, package = "opencode", "opencode-ai@1.19.5"

    def configure(self):
        options = {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
        self.save(".config/opencode/opencode.json", {"model": "mock/m", "provider": {"mock": provider}})
        features = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {"npm_config_offline": "true", **{f"OPENCODE_DISABLE_{feature}": "1" for feature in features}}

    def command(self, prompt, *more):
        return [self.program, "run", *more, prompt]

    def write(self, path, content):
        return Tool("write", {"filePath": str(self.project / path), "content": content})

    def edit(self, path, old_line, new_line):
        return Tool(
            "edit", {"filePath": str(self.project / path), "oldString": old_line, "newString": new_line}
        )

    def shell(self, command):
        return Tool("bash", {"command": command, "description": "x"})


class Dsh(RealClient):
    name, package = "dsh", "@deepseek-ai/dsh@0.1.0-rc.8"
    resume_words = ()  # Each headless run is a new session. `dsh_web.py` has one that lasts.

    def install(self):
        # With the later versions that it allows of these, it fails at its start.
        plugins = {"hmr": "1.0.16", "include": "1.0.6", "loader": "1.0.2", "timer": "1.1.3", "group": "1.0.1"}
        overrides = {f"@deepseek-ai/cordis-plugin-{name}": version for name, version in plugins.items()}
        return pnpm_install(self.package, {"@deepseek-ai/cordis": "4.0.1", **overrides})

    def configure(self):
        addresses = ("DEEPSEEK_BASE_URL", "DEEPSEEK_SEARCH_BASE_URL", "DSH_TELEMETRY_OTLP_URL")
        return {
            **dict.fromkeys(addresses, self.model.url),
            "DEEPSEEK_API_KEY": "dummy",
            "DSH_TELEMETRY_DISABLED": "1",
            "DSH_PERMISSION_MODE": "danger-full-access",
        }

    def command(self, prompt, *more):
        return [self.program, "--profile", "headless", *more, prompt]

    def write(self, path, content):
        return Tool("write", {"file_path": path, "content": content})

    def edit(self, path, old_line, new_line):
        """It edits only a file that it has read."""
        change = {"old_string": old_line, "new_string": new_line}
        return [Tool("read", {"file_path": path}), Tool("edit", {"file_path": path, **change})]

    def shell(self, command, **options):
        return Tool("bash", {"command": command, "description": "x", **options})


CLIENTS = {client.name: client for client in (Claude, Codex, Gemini, Pi, Opencode, Dsh)}
