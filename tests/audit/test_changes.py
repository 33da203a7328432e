"""The rules on detected changes, with no daemon."""

import hashlib
import os

import pytest

from turnbackd.audit.catalogue import RULES
from turnbackd.audit.changes.turn_changes import MAX_HITS_PER_RULE, hits_in_changes
from turnbackd.audit.edits import Edit, Texts, text_of
from turnbackd.audit.policy import Policy
from turnbackd.audit.rule import ChangeRule
from turnbackd.settings.model import Audit, CustomRule
from turnbackd.shell.places import Places
from turnbackd.storage.entries import Directory, File

EXAMPLES = [
    pytest.param(rule, example, example in rule.matches, id=f"{rule.id}: {example.note}")
    for sides in RULES.values()
    for rule in sides
    if isinstance(rule, ChangeRule)
    for example in (*rule.matches, *rule.passes)
]


def judge(before, after, save=str.encode, **settings):
    store = {}

    def tree(files):
        entries = {}
        for name, text in files.items():
            content = save(text) if text else b""
            store[digest := hashlib.sha256(content).hexdigest()] = content
            entries[name.rstrip("*")] = File(digest, len(content), 0o755 if name.endswith("*") else 0o644)
            while name := os.path.dirname(name):
                entries[name] = Directory(0o755)
        return entries

    def read(edit):
        return Texts(text_of(edit.before, store.get), text_of(edit.after, store.get))

    old, new = tree(before), tree(after)
    edits = [
        Edit(path, old.get(path), new.get(path))
        for path in sorted(old | new)
        if old.get(path) != new.get(path)
    ]
    policy = Policy(Audit(**settings), Places("/home/me/app", "/home/me"))
    return hits_in_changes(edits, read, policy, list_files=new.keys)


def with_bom_and_crlf(text):
    return text.rstrip("\n").replace("\n", "\r\n").encode("utf-8-sig")


@pytest.mark.parametrize("save", [str.encode, with_bom_and_crlf])
@pytest.mark.parametrize(("rule", "example", "matches"), EXAMPLES)
def test_a_rule_matches_its_examples_and_passes_the_others(rule, example, matches, save, make_token):
    token = make_token()
    before, after = (
        {name: text.replace("TOKEN", token) for name, text in side.items()} for side in example[1:]
    )
    rules = [hit.rule for hit in judge(before, after, save)]
    assert (rule in rules) == matches
    assert all(rule.id != "rule-failed" for rule in rules)


def test_a_second_secret_is_found_on_its_line(make_token):
    old = f'a = "{make_token()}"\n'
    [hit] = judge({"a.py": old}, {"a.py": f'{old}\nb = "{make_token()}"\n'})
    assert (hit.message, hit.line) == ("adds 1 secret (github-token)", 3)


def test_a_file_that_is_moved_and_edited_brings_no_new_secret(make_token):
    text = f'a = "{make_token()}"\n'
    assert judge({"keys.py": text}, {"lib/keys.py": f"# moved\n{text}"}) == []


def test_a_test_removed_here_is_not_made_up_for_by_another_added_there():
    before = {"test_a.py": "def test_a(): pass\ndef test_hard(): pass\n"}
    [hit] = judge(before, {"test_a.py": "def test_a(): pass\n", "test_b.py": "def test_easy(): pass\n"})
    assert hit.message == "removes 1 test (test_hard)"


def test_a_manifest_is_described_by_what_it_gained_and_lost():
    manifest = '[project]\nversion = "{}"\ndependencies = [{}]\n'
    before, after = manifest.format(1, '"a>=1", "b"'), manifest.format(2, '"a>=2", "c"')
    [hit] = judge({"pyproject.toml": before}, {"pyproject.toml": after})
    assert hit.message == "adds c; removes b; changes a"


def test_hundreds_of_deleted_directories_are_one_hit():
    [hit] = judge({f"d{number}/f": str(number) for number in range(400)}, {})
    assert (hit.severity, hit.message[:17]) == ("high", "deletes 400 files")


def test_a_flood_of_hits_is_summed_up():
    hits = judge({}, {f"s{number}*": str(number) for number in range(MAX_HITS_PER_RULE + 50)})
    assert (len(hits), hits[-1].message) == (MAX_HITS_PER_RULE + 1, "and so do 50 more files")


def test_a_users_pattern_sees_only_the_added_lines_of_its_paths():
    rule = CustomRule(id="no-debug", paths=("*.py",), added=r"^breakpoint\(\)$")
    before = {"old.py": "breakpoint()\n", "a.py": "x\n"}
    after = {"old.py": "breakpoint()\ny\n", "a.py": "x\nbreakpoint()\n", "a.md": "breakpoint()\n"}
    assert [(hit.path, hit.line) for hit in judge(before, after, custom=(rule,))] == [("a.py", 2)]


def test_a_pattern_that_would_never_end_is_reported_as_a_failing_rule(monkeypatch):
    monkeypatch.setattr("turnbackd.audit.own_rules._PATTERN_LIMIT_S", 0.05)
    hits = judge({}, {"a": "a" * 5000 + "!\n"}, custom=(CustomRule(id="slow", added=r"^(a|aa)+$"),))
    assert [hit.message for hit in hits] == ["the rule slow failed with TimeoutError"]
