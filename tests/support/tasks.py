"""A repository with a trusted check, and an agent that is a shell script for each round."""

AGENT_SETTINGS = """
[agents.script]
command = [
    "sh", "-c", 'n=$(($(ls $OUT/.cache | wc -l) + 1)); cp "$0" $OUT/.cache/prompt$n; . $OUT/round$n',
    "{prompt_file}",
]
env = ["OUT", "MY_API_KEY"]
"""
FILES = {
    "answer": "wrong\n",
    "notes": "".join(f"{line}\n" for line in range(30)),
    "check.sh": 'echo "the answer is $(cat answer)"; grep -qx right answer && ! test -e poison\n',
    ".gitignore": ".env\nlocal/\n",
    ".turnback/checks.toml": '[[checks]]\nid = "unit"\ncommand = "sh check.sh"\n',
    ".turnback/config.toml": '[audit]\nprotected_paths = ["vendor/"]\n',
    "vendor/lib": "theirs\n",
}
FIX = "echo right > answer"


class Project:
    def __init__(self, box):
        self.box = box
        box.write(FILES)
        box.bash("git init -q; git add .; git commit -qm first")
        box.call("trust")

    def script(self, *rounds):
        # In a cache, since the agent's other writes outside the project count as its work.
        (self.box.out / ".cache").mkdir(exist_ok=True)
        for prompt in self.box.out.glob(".cache/prompt*"):
            prompt.unlink()
        for number, text in enumerate(rounds, start=1):
            (self.box.out / f"round{number}").write_text(text)

    def run(self, *rounds, goal="make it right", **params):
        self.script(*rounds)
        params = {"agent": "script", "environment": self.box.env, **params}
        return self.box.call("task.run", goal=goal, **params)

    def prompt(self, number):
        return (self.box.out / f".cache/prompt{number}").read_text()


def ending(task):
    return task["final_status"], task["stop_reason"]


def until(name):
    return f"until [ -e {name} ]; do sleep 0.1; done"
