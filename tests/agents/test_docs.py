import re
import sys
from pathlib import Path

from turnback.install.agents import AGENTS
from turnbackd.agents import ADAPTERS

PAGES = Path(__file__).parents[2] / "docs/agents"


def test_each_agent_has_an_adapter_an_installer_and_a_page():
    assert set(ADAPTERS) == set(AGENTS) == {page.stem for page in PAGES.glob("*.md")} - {"README", "other"}


def test_the_example_for_any_other_agent_records_a_turn(sandbox):
    [example] = re.findall(r"```python\n(.*?)```", (PAGES / "other.md").read_text(), re.DOTALL)
    sandbox.user.start()
    sandbox.execute(sys.executable, "-c", example)
    assert [(turn["agent"], turn["files"]) for turn in sandbox.turns()] == [("my-agent", 1)]
