"""What orjson alone would refuse or change comes through as it does with the standard library."""

import json
from dataclasses import make_dataclass
from pathlib import Path

import pytest

from turnback import json_bytes
from turnback.display.terminal import print_json

TEXTS = ["plain", "é😀", "caf\udce9", "\ud83d", "\u2028\u202e\x9b\x7f\x1b"]
NUMBERS = [2**63, 2**64, -(2**63) - 1, 10**30 + 1, 0.1, float("inf")]


@pytest.mark.parametrize("value", TEXTS + NUMBERS, ids=ascii)
def test_a_value_comes_through_exactly(value, capsys):
    message = {"list": [value, None]}
    assert repr(json.loads(json_bytes.dumps(message))) == repr(message)
    assert repr(json_bytes.loads(json.dumps(message).encode())) == repr(message)
    print_json(message)
    assert capsys.readouterr().out == json.dumps(message, separators=(",", ":")) + "\n"


@pytest.mark.parametrize("name", ["/a", "/caf\udce9"], ids=ascii)
def test_paths_and_dataclasses_are_written(name):
    value = [make_dataclass("File", ["path"])(Path(name))]
    assert json_bytes.dumps(value, indent=True) == json.dumps([{"path": name}], indent=2).encode()


def test_what_is_no_json_raises():
    with pytest.raises(ValueError, match="Expecting"):
        json_bytes.loads(b"{")
