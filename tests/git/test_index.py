import pytest

from tests.support.git_oracle import Git
from tests.support.trees import ODD_NAME
from turnbackd.git.index import TrackedPaths
from turnbackd.git.repository import Repository

FILES = [
    "a",
    "a-b/c",
    "src/lib/x.py",
    "src/lib/y.py",
    "src/" + "long/" * 60 + "z",
    "t",
    "文件",
    ODD_NAME,
]


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
@pytest.mark.parametrize(
    "layout", ["--index-version=2", "--index-version=3", "--index-version=4", "--split-index"]
)
def test_reads_each_kind_of_index(tmp_path, object_format, layout):
    git = Git.init(tmp_path, f"--object-format={object_format}")
    for file in FILES:
        git.write(file)
    git("add", ".")
    if layout != "--index-version=2":
        git("update-index", "--skip-worktree", "a")
    git("update-index", layout)

    tracked = TrackedPaths(Repository.discover(git.root))
    assert all(map(tracked.has, FILES))
    assert not any(map(tracked.has, ["src", "a-b", "src/lib/x", "zzz"]))
    assert [tracked.has_under(folder) for folder in ("", "src/lib", "a", "sr")] == [True, True, False, False]


def test_paths_are_relative_to_the_workspace_and_follow_the_index(tmp_path):
    git = Git.init(tmp_path)
    git.commit("src/x")
    git.write("src/y")
    tracked = TrackedPaths(Repository.discover(git.root / "src"))
    assert (tracked.has("x"), tracked.has("y")) == (True, False)
    git.commit("src/x", "edited")
    assert not tracked.refresh()
    git("add", "src/y")
    assert tracked.refresh()
    assert tracked.has("y")


def test_a_damaged_index_keeps_what_was_known(tmp_path):
    git = Git.init(tmp_path)
    git.commit("x")
    tracked = TrackedPaths(Repository.discover(git.root))
    assert tracked.has("x")
    index = git.root / ".git/index"
    index.write_bytes(index.read_bytes()[:40])
    assert not tracked.refresh()
    assert tracked.has("x")
