"""A folder in which a command can run: any past tree of a workspace, beside its installed dependencies."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths import ROOT, WorkspacePath, ancestors, child_path, is_within
from turnbackd.recording.view import WorkspaceView
from turnbackd.storage.entries import Directory, Entry, Reason, Symlink, Unprotected
from turnbackd.watching.stamps import file_stamp
from turnbackd.workspace.extracting import write_tree

_DEPENDENCY_FOLDERS = (
    "node_modules",
    "vendor",
    "bower_components",
    "Pods",
    "deps",
    "__pypackages__",
    ".yarn",
)
# Where a virtual environment spells out its own path, and that of a project installed as editable.
_FILES_WITH_PATHS = (
    "pyvenv.cfg",
    "bin/*",
    *(f"lib*/python*/site-packages/{name}" for name in ("*.pth", "*.egg-link", "_*editable*.py")),
)
_LARGEST_SCRIPT = 256 * 1024
# A clone where the file system has them.
_COPY = ["cp", "-a", "--reflink=auto"] if sys.platform == "linux" else ["cp", "-Rpc"]


class ScratchCopy:
    def __init__(self, view: WorkspaceView, root: Path) -> None:
        self.root = root
        self._view = view
        self._dependencies: set[WorkspacePath] = set()
        # The entry that was written to each path, and the file's stamp just after.
        self._written: dict[WorkspacePath, tuple[Entry, int]] = {}
        self._own_path = re.compile(rf"{re.escape(view.root)}(?![\w.-])")

    def copy_dependencies(self, unprotected: Mapping[WorkspacePath, Unprotected]) -> None:
        """Copies rather than links, since a command may write there. Caches and build output stay behind."""
        for path, entry in unprotected.items():
            source, copy = Path(self._view.root, path), self.root / path
            is_environment = (source / "pyvenv.cfg").exists() or (source / "conda-meta").exists()
            if entry.reason != Reason.OTHER_WORKSPACE and (
                is_environment or source.name in _DEPENDENCY_FOLDERS
            ):
                copy.parent.mkdir(parents=True, exist_ok=True)
                if (
                    done := subprocess.run(
                        [*_COPY, source, copy], capture_output=True, text=True, errors="replace"
                    )
                ).returncode:
                    raise TurnbackError(
                        ErrorKind.IO_ERROR, f"cannot copy {source}: {done.stderr.strip()[:300]}"
                    )
                self._dependencies.add(path)
                self._relocate_files(copy, is_environment=is_environment)

    def become(self, entries: Mapping[WorkspacePath, Entry]) -> None:
        """Makes the copy hold these entries, and removes what the last command made or changed."""
        spared = self._dependencies | {above for path in self._dependencies for above in ancestors(path)}
        pending, kept = [ROOT], set(spared)
        while pending:
            folder = pending.pop()
            (self.root / folder).chmod(0o700)
            for name in os.listdir(self.root / folder):
                path = child_path(folder, name)
                copy, wanted = self.root / path, entries.get(path)
                is_folder = copy.is_dir() and not copy.is_symlink()
                if path in self._dependencies:
                    continue
                if is_folder and (path in spared or isinstance(wanted, Directory)):
                    pending.append(path)
                elif self._written.get(path) == (wanted, file_stamp(copy.lstat())):
                    kept.add(path)
                elif is_folder:
                    remove_tree(copy)
                else:
                    copy.unlink()
        missing = {
            path: entry
            for path, entry in entries.items()
            if path not in kept and self._dependencies.isdisjoint(ancestors(path))
        }
        write_tree(self._view, missing, self.root, self.relocated)
        for path, entry in missing.items():
            if os.path.lexists(self.root / path):
                self._written[path] = (entry, file_stamp((self.root / path).lstat()))

    def linked_outside(self, entries: Mapping[WorkspacePath, Entry]) -> list[str]:
        """The user's files and folders outside the copy that these entries' symlinks lead to."""
        links = (path for path, entry in entries.items() if isinstance(entry, Symlink))
        ends = {os.path.realpath(self.root / path) for path in links}
        return sorted(
            end
            for end in ends
            if (os.path.isfile(end) or os.path.isdir(end))
            and not (is_within(end, str(self.root.parent)) or is_within(end, self._view.root))
            and not self.root.is_relative_to(end)
        )

    def relocated(self, text: str) -> str:
        """The text with the copy's path in place of the workspace's."""
        return self._own_path.sub(lambda _: str(self.root), text)

    def environment(self, callers: Mapping[str, str]) -> dict[str, str]:
        variables = {
            name: self.relocated(value) for name, value in callers.items() if not name.startswith("GIT_")
        }
        # An environment outside the workspace may have the project installed as editable.
        sources = [
            self.relocated(line)
            for name in ("VIRTUAL_ENV", "CONDA_PREFIX")
            if name in variables
            for file in Path(variables[name]).glob("lib*/python*/site-packages/*.pth")
            for line in file.read_text(errors="replace").splitlines()
            if self._own_path.match(line)
        ]
        if sources:
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [*sources, variables.get("PYTHONPATH")]))
        return {**variables, "PYTHONDONTWRITEBYTECODE": "1", "GIT_CEILING_DIRECTORIES": str(self.root.parent)}

    def _relocate_files(self, copy: Path, *, is_environment: bool) -> None:
        """Points links and scripts at the copy, or the command would use the workspace's own files."""
        for folder, folders, files in os.walk(copy):
            for link in (Path(folder, name) for name in folders + files):
                if link.is_symlink() and (target := self.relocated(os.readlink(link))) != os.readlink(link):
                    link.unlink()
                    link.symlink_to(target)
        if not is_environment:
            return
        for file in (file for pattern in _FILES_WITH_PATHS for file in copy.glob(pattern)):
            if file.is_file() and not file.is_symlink() and file.stat().st_size <= _LARGEST_SCRIPT:
                text = os.fsdecode(file.read_bytes())
                if "\0" not in text and self.relocated(text) != text:
                    file.write_bytes(os.fsencode(self.relocated(text)))


def remove_tree(top: Path) -> None:
    """Like `shutil.rmtree`, but also removes read-only folders."""
    for folder, folders, _ in os.walk(top):
        for inner in (Path(folder, name) for name in folders):
            if not inner.is_symlink():
                inner.chmod(0o700)
    shutil.rmtree(top)
