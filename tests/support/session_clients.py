"""The real clients that are tested by whole sessions, to save time. Use them like those in `clients.py`."""

import json

from tests.support.clients import RealClient
from tests.support.model import Tool


class Copilot(RealClient):
    name, package = "copilot", "@github/copilot@1.0.102"

    def configure(self):
        self.save(".copilot/config.json", {"trustedFolders": [str(self.project)]})
        provider = {"BASE_URL": f"{self.model.url}/v1", "TYPE": "openai", "API_KEY": "dummy"}
        settings = {f"COPILOT_PROVIDER_{name}": value for name, value in provider.items()}
        return {"COPILOT_OFFLINE": "true", "COPILOT_MODEL": "m", **settings}

    def command(self, prompt, *more):
        return [self.program, "--allow-all-tools", *more, "-p", prompt]

    def write(self, path, content):
        return Tool("create", {"path": str(self.project / path), "file_text": content})

    def edit(self, path, old_line, new_line):
        return Tool("edit", {"path": str(self.project / path), "old_str": old_line, "new_str": new_line})

    def shell(self, command, **options):
        return Tool("bash", {"command": command, "description": "x", **options})

    def subagent(self, task, *steps, mode="sync"):
        self.model.subagents[task] = list(steps)
        kind = {"agent_type": "general-purpose", "mode": mode}
        return Tool("task", {"name": "help", "description": "help", "prompt": task, **kind})


class Qwen(RealClient):
    name, package = "qwen", "@qwen-code/qwen-code@0.24.4"

    def configure(self):
        settings = {
            "security": {"auth": {"selectedType": "openai"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "memory": {"enableManagedAutoMemory": False},
        }
        self.save(
            ".qwen/settings.json", "// A comment, which Qwen allows.\n" + json.dumps(settings, indent=2)
        )
        return {"OPENAI_BASE_URL": f"{self.model.url}/v1", "OPENAI_API_KEY": "dummy", "OPENAI_MODEL": "m"}

    def command(self, prompt, *more):
        return [self.program, "--approval-mode", "yolo", *more, "-p", prompt]

    def write(self, path, content):
        return Tool("write_file", {"file_path": str(self.project / path), "content": content})

    def edit(self, path, old_line, new_line):
        file = {"file_path": str(self.project / path)}
        return [
            Tool("read_file", file),
            Tool("edit", {**file, "old_string": old_line, "new_string": new_line}),
        ]

    def shell(self, command, **options):
        return Tool("run_shell_command", {"command": command, "is_background": False, **options})


class Kimi(RealClient):
    name, package = "kimi", "@moonshot-ai/kimi-code@2.1.0"

    def configure(self):
        model = {
            "NAME": "m",
            "API_KEY": "dummy",
            "BASE_URL": f"{self.model.url}/v1",
            "PROVIDER_TYPE": "openai",
        }
        settings = {f"KIMI_MODEL_{name}": value for name, value in model.items()}
        return {"KIMI_CODE_NO_AUTO_UPDATE": "1", "KIMI_DISABLE_TELEMETRY": "1", **settings}

    def command(self, prompt, *more):
        return [self.program, *more, "-p", prompt]

    def write(self, path, content):
        return Tool("Write", {"path": path, "content": content})

    def edit(self, path, old_line, new_line):
        return Tool("Edit", {"path": path, "old_string": old_line, "new_string": new_line})

    def shell(self, command, **options):
        return Tool("Bash", {"command": command, **options})


class Cline(RealClient):
    name, package = "cline", "cline@3.0.76"

    def configure(self):
        name = "openai-compatible"
        settings = {"provider": name, "apiKey": "dummy", "model": "m", "baseUrl": f"{self.model.url}/v1"}
        provider = {"settings": settings, "updatedAt": "2026-01-01T00:00:00.000Z", "tokenSource": "manual"}
        providers = {"version": 1, "lastUsedProvider": name, "providers": {name: provider}}
        self.save(".cline/data/settings/providers.json", providers)
        # Headless, it goes on until the model calls this.
        self.model.last_step = Tool("submit_and_exit", {"summary": "all is done", "verified": True})
        return {"CLINE_NO_AUTO_UPDATE": "1", "CLINE_TELEMETRY_DISABLED": "1"}

    def command(self, prompt, *more):
        return [self.program, *more, prompt]

    def write(self, path, content):
        return Tool("editor", {"path": str(self.project / path), "new_text": content})

    def edit(self, path, old_line, new_line):
        return Tool("editor", {"path": str(self.project / path), "old_text": old_line, "new_text": new_line})

    def shell(self, *commands):
        return Tool("run_commands", {"commands": commands})


class Goose(RealClient):
    name, package = "goose", "@aaif/goose-binary-linux-x64@1.52.0"
    resume_words = ("--resume",)

    def configure(self):
        self.program += "-binary-linux-x64"
        model = {"GOOSE_PROVIDER": "openai", "GOOSE_MODEL": "m", "OPENAI_HOST": self.model.url}
        return {"OPENAI_API_KEY": "dummy", "GOOSE_DISABLE_KEYRING": "1", "GOOSE_TELEMETRY_OFF": "1", **model}

    def command(self, prompt, *more):
        return [self.program, "run", *more, "-t", prompt]

    def write(self, path, content):
        return Tool("write", {"path": path, "content": content})

    def edit(self, path, old_line, new_line):
        return Tool("edit", {"path": path, "before": old_line, "after": new_line})

    def shell(self, command):
        return Tool("shell", {"command": command})


SESSION_CLIENTS = {client.name: client for client in (Copilot, Qwen, Kimi, Cline, Goose)}
