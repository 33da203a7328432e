import os
import random

import pytest

from tests.support.git_oracle import Git
from tests.support.trees import ODD_NAME
from turnbackd.git.ignore import IgnoreRules, Patterns
from turnbackd.git.repository import Repository

NAMES = [
    "a",
    "b",
    "ab",
    "a.c",
    "b.o",
    "A",
    "é",
    "a b",
    "a ",
    "#a",
    "!a",
    "[a]",
    "-",
    "]",
    "7",
    "a\nb",
    ODD_NAME[-1],
]
GLOBS = [
    *(
        "a",
        "b",
        "ab",
        "A",
        "*",
        "*",
        "**",
        "**",
        "***",
        "?",
        "??",
        "*.c",
        "*.[co]",
        "a*",
        "*b",
        "*a*",
        "**b",
        "é",
    ),
    *(
        "[ab]",
        "[!a]",
        "[^a]*",
        "[a-c]",
        "[c-a]",
        "[]]",
        "[a-]",
        "[--a]",
        "[\\]]",
        "[a",
        "[/a]",
        "[[:alpha:]]",
        "[[:x]",
    ),
    *(
        "[[:digit:][:upper:]]",
        "[[:nope:]]",
        "\\#a",
        "#a",
        "\\!a",
        "\\[a]",
        "a\\ ",
        "a b",
        "a\\",
        "\\a",
        "a?b",
        "",
    ),
]


@pytest.fixture
def git(tmp_path):
    return Git.init(tmp_path)


def rules_for(git, inside=""):
    root = git.root / inside
    return IgnoreRules(root, Repository.discover(root), git.home, git.home / ".config")


def ignored_by_git(git, paths):
    listed = git.attempt("check-ignore", "-z", "--stdin", "--no-index", stdin=os.fsencode("\0".join(paths)))
    assert listed.returncode in (0, 1), listed.stderr
    return set(os.fsdecode(listed.stdout).split("\0")[:-1])


def some_ignore_file(rng):
    def line():
        glob = "/".join(rng.choices(GLOBS, k=rng.choice([1, 1, 1, 2, 2, 3, 4])))
        return rng.choice(["", "", "", "!", "/", "!/"]) + glob + rng.choice(["", "", "", "/", " ", "/  "])

    newline = rng.choice(["\n", "\r\n"])
    lines = [line() for _ in range(rng.randint(1, 6))]
    return rng.choice(["", "", "\ufeff"]) + newline.join(lines) + rng.choice(["", newline])


def test_agrees_with_git_check_ignore_on_generated_rules(git):
    folders = ["a", "b", "a/a", "a/b", "a/b/a", "a/b/a/ab", "b/é"]
    paths = [f"{folder}/{name}".lstrip("/") for folder in ["", *folders] for name in NAMES]
    for folder in folders:
        (git.root / folder).mkdir(parents=True, exist_ok=True)
    for path in paths:
        if not (git.root / path).is_dir():  # Where the disk ignores case, `A` is the folder `a`.
            git.write(path)
    files = [
        ".gitignore",
        "a/.gitignore",
        "a/b/.gitignore",
        ".git/info/exclude",
        "../home/.config/git/ignore",
    ]
    verdicts = set()
    for seed in range(int(os.environ.get("TURNBACK_TEST_CASES", 150))):
        rng = random.Random(seed)
        for file in files:
            git.write(file, some_ignore_file(rng) if rng.random() < 0.6 else "")
        expected, rules = ignored_by_git(git, paths), rules_for(git)
        assert {path for path in paths if rules.is_ignored(path, path in folders)} == expected, seed
        if Repository.discover(git.root / "a/b") and "a/b" not in expected:
            inner, below = rules_for(git, "a/b"), {path for path in paths if path.startswith("a/b/")}
            assert {
                path for path in below if inner.is_ignored(path[4:], path in folders)
            } == expected & below, seed
        verdicts.add(len(expected))
    assert len(verdicts) > 20


@pytest.mark.parametrize(
    "config",
    [
        "[core]\n\texcludesFile = ~/my ignores ; a comment\n",
        '\ufeff[Core]\r\nEXCLUDESFILE="~/my ignores"\r\n',
        "[include]\npath = more\n",
        '[includeIf "gitdir:repo/"]\npath = more\n',
        '[includeIf "gitdir:elsewhere/"]\npath = more\n',
        '[core "other"]\nexcludesFile = ~/my ignores\n',
    ],
)
def test_finds_the_same_global_ignore_file_as_git(git, config):
    git.write("../home/.gitconfig", config)
    git.write("../home/more", "[core] excludesfile = ~/my\\\n ignores\n")
    git.write("../home/my ignores", "configured\n")
    git.write("../home/.config/git/ignore", "default\n")
    paths = ["configured", "default"]
    assert {path for path in paths if rules_for(git).is_ignored(path)} == ignored_by_git(git, paths) != set()


def test_follows_core_ignorecase(git):
    git.write(".gitignore", "Notes\n")
    rules = rules_for(git)
    git("config", "core.ignorecase", "false")
    rules.refresh()
    assert not rules.is_ignored("NOTES")
    git("config", "core.ignorecase", "true")
    assert rules.refresh()
    assert rules.is_ignored("NOTES")


def test_reload_and_refresh_say_whether_rules_changed(git):
    git.write("a/.gitignore", "x\n")
    rules = rules_for(git)
    assert rules.is_ignored("a/x/file")
    git.write("a/.gitignore", "# a comment\nx\n")
    assert not rules.reload("a")
    git.write("a/.gitignore", "y\n")
    assert rules.reload("a")
    assert (rules.is_ignored("a/x/file"), rules.is_ignored("a/y")) == (False, True)
    rules.forget("a")
    assert not rules.is_ignored("a/y")

    assert not rules.refresh()
    git.write(".git/info/exclude", "y\n")
    assert rules.refresh()
    assert rules.is_ignored("a/y")


def test_a_gitignore_that_is_a_fifo_or_a_symlink_holds_no_rules(git):
    git.write("a/rules", "*\n")
    os.mkfifo(git.root / ".gitignore")
    (git.root / "a/.gitignore").symlink_to("rules")
    assert not rules_for(git).is_ignored("a/x")


def test_gitignore_counts_without_a_repository(tmp_path):
    (tmp_path / ".gitignore").write_text("*.log\n")
    assert IgnoreRules(tmp_path, None, None, None).is_ignored("/".join(["deep"] * 1500) + "/x.log")


def test_many_stars_do_not_backtrack():
    assert Patterns(["*a" * 60 + "*b"]).match("a" * 255, False) is None
    assert Patterns(["**/a/" * 40 + "b"]).match("a/" * 200 + "c", False) is None


def test_covers_looks_at_parents():
    patterns = Patterns(["build/", "*.o", "!keep.o"])
    assert [patterns.covers(path, False) for path in ("x/build/y", "build", "a.o", "keep.o")] == [
        True,
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("node_modules/mine/lib/x.js", True),
        ("/node_*/**/x.js", True),
        ("node_modules/other/x.js", False),
        ("!node_modules/mine/x.js", False),
        ("*.js", False),
        ("**/x.js", False),
    ],
)
def test_only_a_pattern_that_names_the_way_leads_into_a_folder(pattern, expected):
    assert Patterns([pattern]).may_match_under("node_modules/mine") is expected
