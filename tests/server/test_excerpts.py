"""`diff.hunks` and `log.file`."""

TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def by_path(result):
    return {file["path"]: file for file in result["files"]}


def test_hunks_are_numbered_and_cut(sandbox):
    lines = [f"{number}\n" for number in range(1, 31)]
    sandbox.watch({"a": "".join(lines)})
    with sandbox.turn():
        sandbox.write({"a": "".join(lines).replace("10\n", "ten\n"), "long": "x" * 5000 + "\n" + "y\n" * 99})

    files = by_path(sandbox.call("diff.hunks", turn="T1", max_lines=11))

    changed = [" 7", " 8", " 9", "-10", "+ten", " 11", " 12", " 13"]
    assert files["a"]["hunks"] == [{"old_start": 7, "new_start": 7, "lines": changed}]
    kept = files["long"]["hunks"][0]["lines"]
    assert (len(kept), len(kept[0]), files["long"]["more_lines"]) == (10, 1001, 90)


def test_credentials_are_withheld_until_asked_for(sandbox):
    sandbox.watch()
    with sandbox.turn():
        sandbox.write({".env": "A=1\n", "app.py": f"key = '{TOKEN}'\n", "logo": b"\0\1", "plain": "1\n"})

    files = by_path(sandbox.call("diff.hunks", turn="T1"))
    revealed = by_path(sandbox.call("diff.hunks", turn="T1", reveal=True))

    withheld = {".env": "sensitive", "app.py": "secret", "logo": "binary", "plain": None}
    assert {path: file["withheld"] for path, file in files.items()} == withheld
    assert [path for path, file in files.items() if file["hunks"]] == ["plain"]
    assert [path for path, file in revealed.items() if file["hunks"]] == [".env", "app.py", "plain"]


def test_pages_give_each_file_and_each_version_once(sandbox):
    sandbox.watch()
    for count in range(3):
        with sandbox.turn():
            sandbox.write({f"d/f{number}": f"{count}\n" * 900 for number in range(5)})

    with sandbox.user.client() as client:
        where = {"workspace": sandbox.root, "max_lines": 5000}
        files = [page["files"] for page in client.pages("diff.hunks", turn="T1", **where)]
        pages = [page["versions"] for page in client.pages("log.file", path="d/f1", **where)]

    assert [[file["path"][-1] for file in page] for page in files] == [["0", "1", "2"], ["3", "4"]]
    assert [[(each["turn"]["id"], each["change"]["status"]) for each in page] for page in pages] == [
        [("T3", "modified"), ("T2", "modified")],
        [("T1", "added")],
    ]
    assert list(by_path(sandbox.call("diff.hunks", turn="T1", search="F3"))) == ["d/f3"]
