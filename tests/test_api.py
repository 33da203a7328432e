"""The typed view of results stays true to the daemon's methods and the protocol's types."""

import subprocess
import sys
import typing

import pytest
from msgspec import inspect as types

from turnback import api
from turnbackd.server.table import METHODS, load_methods


def result_of(name):
    load_methods()
    return typing.get_type_hints(METHODS[name].handler)["return"]


def field_names(kind):
    if isinstance(kind, types.StructType):
        yield from (field.encode_name for field in kind.fields)
    inner = [field.type for field in getattr(kind, "fields", ())] + list(getattr(kind, "types", ()))
    for each in filter(None, [*inner, getattr(kind, "item_type", None)]):
        yield from field_names(each)


def test_each_method_has_the_result_of_its_handler():
    methods = {constant: name for constant, name in vars(api).items() if isinstance(name, api.Method)}
    assert methods
    for constant, name in methods.items():
        assert api.__annotations__[constant] == f"Method[{result_of(name).__name__}]"


def test_no_field_of_a_result_hides_behind_a_method_of_dict():
    load_methods()
    names = {field for name in METHODS for field in field_names(types.type_info(result_of(name)))}
    assert {"values", "turns", "old_start"} <= names
    assert [name for name in names if getattr(api.typed({name: 7}), name) != 7] == []


def test_a_result_is_still_the_dictionary_that_was_sent():
    sent = {"turns": [{"id": "T1", "from_a_newer_daemon": 1}], "environment": {"items": "x"}}
    result = api.typed(sent)
    assert result == sent
    assert (result.turns[0].id, result.path_b64) == ("T1", None)
    assert list(result.environment.items()) == [("items", "x")]
    assert list(result.environment.values()) == ["x"]
    with pytest.raises(AttributeError):
        _ = result.turn


def test_client_call_gives_plain_dictionaries(sandbox):
    result = sandbox.call("status")
    assert type(result) is type(result["daemon"]) is dict


def test_naming_a_type_loads_none():
    code = "import sys, turnback.cli.commands.log; turnback.api.TurnInfo; print('msgspec' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
