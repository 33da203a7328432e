"""A program that was written against a release works with every later one."""

import pytest

from tests.formats.interface import REQUIRED, breaks, from_text, interface
from tests.formats.record_release import RELEASES
from turnback import TurnbackError

RECORDED = sorted(RELEASES.glob("*/interface.tsv"))
each_release = pytest.mark.parametrize("recorded", RECORDED, ids=lambda path: path.parent.name)


@each_release
def test_the_interface_only_grows(recorded):
    assert breaks(from_text(recorded.read_text()), interface()) == []


@each_release
def test_the_daemon_takes_each_method_and_param(sandbox, recorded):
    """Each request ends in a param that does not exist, so none is carried out."""
    subjects = [name.split() for name in from_text(recorded.read_text()) if name.startswith("method ")]
    with sandbox.user.client() as client:
        assert {words[1] for words in subjects} <= set(client.call("hello")["capabilities"])
        for _, method, _, param in (words for words in subjects if words[2:3] == ["param"]):
            param = param.partition(".")[0]
            with pytest.raises(TurnbackError) as refusal:
                client.call(method, **{param: None, "no such param": None})
            assert refusal.value.kind == "invalid_params"
            assert f"unknown field `{param}`" not in refusal.value.message


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"method log param path": {"text"}, "method new": set(), "method new param x": {REQUIRED}}, []),
        ({"method log param workspace": {"text"}}, []),
        ({"method log param limit": None}, ["method log param limit is gone"]),
        ({"method log param limit": {"text"}}, ["method log param limit lost integer"]),
        ({"method log param limit": {"integer", REQUIRED}}, ["method log param limit is now required"]),
        ({"method log param path": {REQUIRED}}, ["method log param path is now required"]),
    ],
)
def test_what_counts_as_a_break(change, found):
    released = {
        "method log": set(),
        "method log param workspace": {"text", REQUIRED},
        "method log param limit": {"integer"},
    }
    today = {name: traits for name, traits in (released | change).items() if traits is not None}
    assert breaks(released, today) == found
