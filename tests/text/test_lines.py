import random

from tests.support.git_oracle import Git
from tests.support.texts import edited, some_text
from turnbackd.text.diff import hunks
from turnbackd.text.lines import added_lines, differing_lines, diffstat, split_lines


def test_diffstat_equals_gits(tmp_path):
    git, rng = Git.init(tmp_path), random.Random(1)
    pairs = {
        "binary": (b"a\0", b"b\0"),
        "late-nul": (b"a\n" * 4000 + b"\0", b"a\n"),
        "cr": (b"a\rb\n", b"a\rc\n"),
    }
    for number in range(300):
        before = some_text(rng, repetition := rng.random())
        pairs[str(number)] = before, edited(rng, before, repetition)
    for name, (before, _) in pairs.items():
        git.write(name, before)
    git("add", ".")
    for name, (_, after) in pairs.items():
        git.write(name, after)
    expected = dict.fromkeys(pairs, (0, 0))
    for line in git("diff", "--numstat", "--minimal").decode().splitlines():
        added, removed, name = line.split("\t")
        expected[name] = None if added == "-" else (int(added), int(removed))
    assert {name: diffstat(*pair) for name, pair in pairs.items()} == expected


def test_only_lf_ends_a_line():
    assert split_lines(b"a\r\nb\rc\x0cd\n\ne") == [b"a\r\n", b"b\rc\x0cd\n", b"\n", b"e"]


def test_added_lines_have_their_new_numbers():
    assert added_lines(b"a\nb\nc\n", b"new\na\nc\nend") == [(1, b"new\n"), (4, b"end")]


def test_huge_unrelated_texts_still_give_a_true_diff():
    rng = random.Random(2)
    old, new = ([b"%d\n" % rng.randrange(50) for _ in range(30_000)] for _ in range(2))
    rebuilt = old.copy()
    for hunk in reversed(hunks(old, new)):
        rebuilt[hunk.old_start : hunk.old_end] = new[hunk.new_start : hunk.new_end]
    assert rebuilt == new


def test_the_differing_lines_are_all_that_differs():
    chance = random.Random(0)
    for _ in range(500):
        old = bytes(chance.choices(b"ab\n", k=chance.randrange(900)))
        at = chance.randint(0, len(old))
        new = (
            old[:at] + bytes(chance.choices(b"ab\n", k=chance.randrange(9))) + old[at + chance.randrange(9) :]
        )
        start, removed, added = differing_lines(old, new)
        lines = split_lines(old)
        assert lines[start : start + len(removed)] == removed and len(b"".join(removed)) < 300
        assert [*lines[:start], *added, *lines[start + len(removed) :]] == split_lines(new)
