"""A turn whose undo has one rename to take back, and one file that cannot come back."""

BEFORE = {".gitignore": "local.txt\n", "old.py": "one\ntwo\n", "local.txt": "mine\n"}
TURN = {"old.py": None, "new.py": BEFORE["old.py"], "local.txt": "theirs\n"}
# A git-ignored file stops no undo, so this edit leaves it not back.
LATER = {"local.txt": "later\n"}
WAY_ON = "turnback undo T1 --conflicts overwrite"


def assert_only_the_rename_is_back(box):
    assert (box.read("old.py"), box.read("local.txt")) == (BEFORE["old.py"], LATER["local.txt"])
    assert not (box.root / "new.py").exists()
