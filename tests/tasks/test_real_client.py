import pytest

from tests.support.clients import CLIENTS, Claude
from tests.support.hooked import hooked_client
from tests.support.model import Say
from tests.support.sandbox import PROGRAMS
from tests.support.trees import read_tree
from turnback.install.agents import AGENTS

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

PYTEST = f"{PROGRAMS}/python -B -m pytest -q -p no:cacheprovider"
FILES = {
    "shop.py": "def total(prices):\n    return max(prices)\n" + "\n" * 10 + "NAME = 'shop'\n",
    "test_shop.py": "from shop import total\n\n\ndef test_total():\n    assert total([1, 2]) == 3\n",
    ".turnback/checks.toml": f'[[checks]]\nid = "unit"\ncommand = "{PYTEST}"\n',
}


@pytest.mark.parametrize("name", [name for name in CLIENTS if AGENTS[name].task_command])
def test_a_preset_fails_fixes_and_is_applied_around_the_users_edit(own_sandbox, name):
    box = own_sandbox
    box.write(FILES)
    box.bash("git init -q && git add . && git commit -qm start && turnback trust --yes")
    box.user.configure('[agents.codex]\nenv = ["MOCK_KEY"]\n[agents.opencode]\nenv = ["npm_config_*"]\n')
    with hooked_client(box, CLIENTS[name]) as client:
        client.make_default()

        def edit(old, new):
            client.project = next(box.user.locations.worktrees_dir.iterdir())
            return client.edit("shop.py", f"    return {old}(prices)", f"    return {new}(prices)")

        client.script(lambda: edit("max", "min"), Say("done"), lambda: edit("min", "sum"), Say("fixed"))
        task = box.json("task", "run", "fix: total", "--agent", name, "--worktree", env=client.environment)
        assert client.model.has_read("assert 1 == 3")

    assert [(each["role"], each["verification_status"]) for each in task["rounds"]] == [
        ("main", "failed"),
        ("fix_tests", "passed"),
    ]
    box.write({"shop.py": FILES["shop.py"].replace("'shop'", "'mine'")})
    before = read_tree(box.root)
    box.turnback("task", "apply", "--yes")
    assert box.read("shop.py") == FILES["shop.py"].replace("max", "sum").replace("'shop'", "'mine'")
    box.turnback("undo", "--yes")
    assert read_tree(box.root) == before


def test_claude_may_run_the_trusted_checks_and_nothing_else(own_sandbox):
    box = own_sandbox
    checks = ["sh check.sh", "sh check.sh 'a, (b)' && sh check.sh c"]
    listed = "".join(f'[[checks]]\nid = "c{n}"\ncommand = "{each}"\n' for n, each in enumerate(checks))
    box.write(
        {"check.sh": 'echo "checked [$*]"\n', "other.sh": "echo also $0\n", ".turnback/checks.toml": listed}
    )
    box.bash("git init -q && git add . && git commit -qm start")
    box.turnback("trust", "--yes")
    with hooked_client(box, Claude) as client:
        client.script(*map(client.shell, [*checks, "sh check.sh one", "sh other.sh"]), client.write("a", "a"))
        box.turnback("task", "run", "add a", "--agent", "claude", env=client.environment)
        outputs = ["checked []", "checked [a, (b)]", "checked [one]", "also other.sh"]
        assert [client.model.has_read(each) for each in outputs] == [True, True, True, False]
