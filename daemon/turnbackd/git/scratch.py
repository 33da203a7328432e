"""Runs git in a repository of our own that borrows another's objects.

Git never sees the configuration of the user's repository, so nothing that it names is ever run or fetched,
and git has nowhere to write but here.
"""

import io
import os
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.git.config import settings_in
from turnbackd.git.files import read_or_empty

_TIMEOUT_S = 120


class Formats(NamedTuple):
    objects: str = "sha1"
    has_reftable: bool = False
    # The value of `extensions.refStorage` if we cannot read such refs, as with `reftable://PATH`.
    other_ref_storage: str = ""

    @classmethod
    def of(cls, config_file: Path) -> "Formats":
        return cls.in_config(read_or_empty(config_file))

    @classmethod
    def in_config(cls, content: bytes) -> "Formats":
        config = {line.key: line.value for line in settings_in(content)}
        storage = config.get("extensions.refstorage", "files")
        return cls(
            "sha256" if config.get("extensions.objectformat") == "sha256" else "sha1",
            storage == "reftable",
            "" if storage in ("files", "reftable") else storage,
        )

    @property
    def id_bytes(self) -> int:
        return 32 if self.objects == "sha256" else 20


class Scratch:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def git(self, *arguments: str, feed: bytes = b"", environment: Mapping[str, str] = {}) -> bytes:
        own = {
            "PATH": os.environ.get("PATH", os.defpath),
            "LC_ALL": "C",
            "GIT_DIR": str(self.directory),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_COMMITTER_NAME": "Turnback",
            "GIT_COMMITTER_EMAIL": "turnback@localhost",
        }
        try:
            done = subprocess.run(
                ["git", *arguments],
                input=feed,
                capture_output=True,
                cwd=self.directory,
                env={**own, **environment},
                timeout=_TIMEOUT_S,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise TurnbackError(ErrorKind.FAILED, f"cannot run git: {error}") from error
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise TurnbackError(ErrorKind.FAILED, f"`git {arguments[0]}` failed: {said[:200]}")
        return done.stdout

    def lines(self, *arguments: str, feed: Collection[str] = ()) -> list[str]:
        fed = os.fsencode("".join(f"{line}\n" for line in feed))
        return os.fsdecode(self.git(*arguments, feed=fed)).split("\n")[:-1]

    def borrow(self, alternates: bytes, objects: Path) -> None:
        """Also reads objects from the folders in `alternates`, the text of `info/alternates` in `objects`."""
        folders = (os.path.normpath(objects / os.fsdecode(line)) for line in alternates.splitlines())
        with open(self.directory / "objects/info/alternates", "ab") as file:
            file.writelines(os.fsencode(folder) + b"\n" for folder in folders if os.path.isdir(folder))

    def blobs(self, ids: Collection[str]) -> Iterator[bytes | None]:
        """The content of each, in order. None for one that is missing."""
        answers = io.BytesIO(
            self.git("cat-file", "--batch", feed="".join(f"{each}\n" for each in ids).encode())
        )
        for _ in ids:
            size = answers.readline().split()[-1]
            yield answers.read(int(size) + 1)[:-1] if size.isdigit() else None

    def missing(self, ids: Collection[str]) -> set[str]:
        answers = self.lines("cat-file", "--batch-check=%(objectname)", feed=ids) if ids else []
        return {answer.split()[0] for answer in answers if answer.endswith(" missing")}


@contextmanager
def scratch_beside(common_dir: Path, formats: Formats | None = None) -> Iterator[Scratch]:
    """A temporary repository with no refs and no index, which reads the objects of `common_dir`."""
    formats = formats or Formats.of(common_dir / "config")
    with tempfile.TemporaryDirectory(prefix="turnback-git-") as name:
        directory = Path(name)
        for folder in ("refs", "objects", "objects/info"):
            (directory / folder).mkdir()
        (directory / "HEAD").write_text(
            "ref: refs/heads/.invalid\n" if formats.has_reftable else "ref: refs/x\n"
        )
        (directory / "config").write_text(
            f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {formats.objects}\n"
            + ("refstorage = reftable\n" if formats.has_reftable else "")
        )
        (directory / "objects/info/alternates").write_bytes(bytes(common_dir / "objects") + b"\n")
        if os.path.isfile(common_dir / "shallow"):
            (directory / "shallow").symlink_to(common_dir / "shallow")
        yield Scratch(directory)
