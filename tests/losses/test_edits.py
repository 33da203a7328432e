"""An edit tool's replacements tell its own change from a person's."""

import pytest

from turnbackd.agents.payload import Payload
from turnbackd.agents.tools import describe_call
from turnbackd.history.tool_edits import before_the_tool

OLD = b"alpha\nbeta\ngamma\n"
PATCH = "*** Begin Patch\n*** Update File: a\n@@\n alpha\n-beta\n+delta\n*** End Patch\n"
INPUTS = [
    {"file_path": "a", "old_string": "beta", "new_string": "delta"},
    {"filePath": "a", "oldString": "beta", "newString": "delta"},
    {"path": "a", "edits": [{"oldText": "beta", "newText": "delta"}]},
    {"command": PATCH},
]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("arguments", INPUTS)
@pytest.mark.parametrize(
    ("found", "start"),
    [
        pytest.param(b"alpha\ndelta\ngamma\n", OLD, id="the tool alone"),
        pytest.param(b"alpha\ndelta\n  gamma;\n", OLD, id="and a formatter"),
        pytest.param(OLD + b"mine\n", OLD + b"mine\n", id="a person alone"),
        pytest.param(b"alpha\ndelta\ngamma\nmine\n", OLD + b"mine\n", id="both"),
    ],
)
def test_what_the_file_held_when_the_tool_began(arguments, found, start, newline):
    edits = describe_call({"edit": "write"}, "c", "edit", Payload(arguments)).replacements
    old, found, start = (each.replace(b"\n", newline) for each in (OLD, found, start))
    assert edits and before_the_tool(old, found, edits, was_waiting=False) == start
