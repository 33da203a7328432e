"""All that a home folder holds, as facts. It knows files, git and SQLite, and nothing of Turnback."""

import hashlib
import os
import shutil
import sqlite3
import stat
import subprocess
import tempfile
from contextlib import closing

_SIDE_FILES = ("-wal", "-shm", "-journal")
_CACHES = ("__pycache__", "node_modules")
_GIT_QUESTIONS = {
    "refs": "for-each-ref",
    "HEAD": "symbolic-ref -q HEAD",
    "stashes": "stash list --format=%H",
    "index": "ls-files --stage",
    "settings": "config --local --list",
    "damage": "fsck --no-dangling --no-progress",
}


def facts_of(home, env, leave_out=()):
    """By absolute path for a file or folder, and by (checkout, subject) for git."""
    facts = {}
    for folder, folders, files in os.walk(home):
        if ".git" in (*folders, *files):
            facts |= {
                (folder, subject): _git(folder, question, env) for subject, question in _GIT_QUESTIONS.items()
            }
        folders[:] = [name for name in folders if name not in (".git", *_CACHES)]
        for path in (os.path.join(folder, name) for name in (*folders, *files) if name != ".git"):
            if not path.endswith(_SIDE_FILES) and path not in leave_out:
                facts[path] = _entry(path, os.lstat(path))
    return facts


def hard_linked(facts):
    """The files with a second name. No move makes one."""
    return [path for path, fact in facts.items() if fact[0] == "file" and os.lstat(path).st_nlink > 1]


def rows_of(database):
    """Read from a copy, since opening a database can change it. A damaged one gives SQLite's complaint."""
    with tempfile.TemporaryDirectory() as folder:
        for side in ("", "-wal", "-journal"):
            if os.path.exists(f"{database}{side}"):
                shutil.copyfile(f"{database}{side}", f"{folder}/db{side}")
        try:
            with closing(sqlite3.connect(f"{folder}/db")) as copy:
                return (*copy.execute("pragma integrity_check(1)").fetchone(), *copy.iterdump())
        except sqlite3.Error as error:
            return (str(error),)


def digest_of(content):
    return hashlib.sha256(content).hexdigest()[:12]


def contents(facts):
    return {fact[1] for path, fact in facts.items() if isinstance(path, str) and fact[0] == "file"}


def differences(one, other):
    return sorted((key for key in one.keys() | other.keys() if one.get(key) != other.get(key)), key=str)


def _entry(path, found):
    mode = stat.S_IMODE(found.st_mode)
    if stat.S_ISLNK(found.st_mode):
        return "link", os.readlink(path)
    if not stat.S_ISREG(found.st_mode):
        return "folder", mode
    with open(path, "rb") as file:
        content = file.read()
    if content.startswith(b"SQLite format 3\0"):
        content = repr(rows_of(path)).encode()
    return "file", digest_of(content), mode


def _git(checkout, question, env):
    env = env | {"GIT_OPTIONAL_LOCKS": "0"}
    done = subprocess.run(["git", *question.split()], cwd=checkout, env=env, capture_output=True, text=True)
    return done.returncode, done.stdout
