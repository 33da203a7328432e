import re
import sys

from tests.support.manual import blocks, text_of
from turnback.install.agents import AGENTS
from turnbackd.agents import ADAPTERS


def test_each_agent_has_an_adapter_an_installer_and_a_row_in_the_manual():
    listed = re.findall(r"(?m)^\| `(\w+)` \|", text_of("docs/agents/clients.md"))
    assert set(ADAPTERS) == set(AGENTS) == set(listed)


def test_the_example_for_any_other_agent_records_a_turn(sandbox):
    [example] = blocks(text_of("docs/agents/other.md"), "python")
    sandbox.user.start()
    sandbox.execute(sys.executable, "-c", example)
    assert [(turn["agent"], turn["files"]) for turn in sandbox.turns()] == [("my-agent", 1)]
