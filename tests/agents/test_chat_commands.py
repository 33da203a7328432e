"""Which prompts are commands."""

import pytest

from turnback.protocol.errors import TurnbackError
from turnbackd.sessions.chat.commands import ChatCommand, is_command, parse


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("turnback undo", ChatCommand("undo")),
        (" /turnback  undo \n", ChatCommand("undo")),
        ("Turnback\u00a0Undo", ChatCommand("undo")),
        ("`turnback redo`", ChatCommand("redo")),
        ('"turnback yes"', ChatCommand("yes")),
        ("turnback undo T4 --git t7..9", ChatCommand("undo", ["T4", "t7..9"], git=True)),
        ("turnback undo \u2014conflicts=skip", ChatCommand("undo", conflicts="skip")),
        ("turnback undo --path 'my file' --path b", ChatCommand("undo", paths=["my file", "b"])),
    ],
)
def test_a_command_is_read_as_people_type_it(typed, meant):
    assert is_command(typed)
    assert parse(typed) == meant


@pytest.mark.parametrize(
    "prompt",
    [
        "please run turnback undo",
        "turnback undo is broken, isn't it",
        "turnback undo T3 and then fix the test",
        "turnback undo?",
        "turnback undo\nturnback yes",
        "turnback\nundo",
        "turnback undone",
        "turnback log is slow",
        "<tool_result>turnback undo</tool_result>",
        "turnback undo " + "T1 " * 1000,
        "",
    ],
)
def test_a_prompt_that_only_has_the_words_is_none(prompt):
    assert not is_command(prompt)


@pytest.mark.parametrize("flags", ["undo --froce", "undo --conflicts maybe", "undo -h", "redo T1", "yes T1"])
def test_a_slip_in_a_command_is_an_error_that_says_what_is_taken(flags):
    with pytest.raises(TurnbackError) as raised:
        parse(f"turnback {flags}")
    assert "`turnback yes`" in raised.value.hints[0]
