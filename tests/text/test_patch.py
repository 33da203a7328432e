import os
import random

from tests.support.git_oracle import Git
from tests.support.texts import edited, some_text
from tests.support.trees import ODD_NAME
from turnbackd.text.patch import Side, file_patch

NAMES = [
    "plain",
    "a b",
    "dir/a b/c",
    "end ",
    'q"q',
    "back\\slash",
    "new\nline",
    "t\tab",
    "-rf",
    "文件",
    ODD_NAME,
    "\x1b[0m",
]
SIDES = [
    None,
    Side(b""),
    Side(b"text\n"),
    Side(b"text\n", 0o755),
    Side(b"-- a\r\n++ b\r\n\xe9"),
    Side(b"\0" + random.Random(0).randbytes(300)),
    Side(b"target", is_symlink=True),
    Side(b"other target", is_symlink=True),
]


def put(file, side):
    file.parent.mkdir(parents=True, exist_ok=True)
    if side and side.is_symlink:
        file.symlink_to(os.fsdecode(side.content))
    elif side:
        file.write_bytes(side.content)
        file.chmod(side.mode)


def side_at(file):
    if file.is_symlink():
        return Side(os.fsencode(os.readlink(file)), is_symlink=True)
    return Side(file.read_bytes(), 0o755 if os.access(file, os.X_OK) else 0o644) if file.exists() else None


def assert_git_applies(tmp_path, changes):
    git = Git.init(tmp_path)
    for path, (before, _) in changes.items():
        put(git.root / path, before)
    git("apply", stdin=b"".join(file_patch(path, *sides, binary=True) for path, sides in changes.items()))
    assert {path: side_at(git.root / path) for path in changes} == {
        path: after for path, (_, after) in changes.items()
    }


def test_git_applies_every_kind_of_change_under_every_kind_of_name(tmp_path):
    pairs = [(before, after) for before in SIDES for after in SIDES]
    assert_git_applies(tmp_path, {f"{at}/{name}": pair for at, pair in enumerate(pairs) for name in NAMES})


def test_git_applies_generated_edits(tmp_path):
    rng = random.Random(3)
    texts = [some_text(rng, rng.random()) for _ in range(300)]
    assert_git_applies(
        tmp_path, {str(at): (Side(text), Side(edited(rng, text, 0.5))) for at, text in enumerate(texts)}
    )


def test_a_plain_edit_reads_exactly_as_gits(tmp_path):
    git = Git.init(tmp_path)
    before = b"".join(b"%d\n" % number for number in range(30))
    after = before.replace(b"\n5\n", b"\nfive\n").replace(b"\n20\n", b"\n").rstrip()
    git.commit("a b", before)
    git.write("a b", after)
    assert file_patch("a b", Side(before), Side(after), binary=True) == git("diff")


def test_a_binary_file_is_only_named_unless_asked_for():
    assert file_patch("x", None, Side(b"\0"), binary=False).endswith(
        b"Binary files /dev/null and b/x differ\n"
    )


def test_a_mode_that_git_cannot_express_gives_no_patch():
    assert file_patch("x", Side(b"a", 0o644), Side(b"a", 0o600), binary=True) == b""
