"""Learns the secrets in a workspace's own `.env` files, so that they are masked wherever else they appear."""

import codecs
import os
import re
from pathlib import Path

from turnbackd.git.files import read_or_empty
from turnbackd.paths import ROOT, WorkspacePath, disk_path
from turnbackd.paths.small_files import stamp
from turnbackd.text.secrets import KNOWN_VALUES
from turnbackd.watching.capture import Capture

_NAME = re.compile(r"\.envrc|\.env(?!.*\.(?:example|sample|template|dist)$)(?:\..+)?|.+\.env")
_LARGEST_BYTES = 256 * 1024


class EnvFiles:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._stamps: dict[str, object] = {}
        self._has_searched = False

    def read(self, changed: list[WorkspacePath]) -> None:
        """From the disk, since an excluded file's secrets must be masked too."""
        capture, paths = self._capture, list(changed)
        if capture.has_tree and not self._has_searched:
            self._has_searched = True
            # A monorepo has them down to `apps/web/.env`.
            folders = [folder for folder in capture.tree.children if folder.count("/") < 2]
            paths += [
                WorkspacePath(f"{folder}/{name}" if folder != ROOT else name)
                for folder in folders
                for name in capture.tree.children[folder]
                if ".env" in name
            ]
        found = (path for path in paths if ".env" in path and _NAME.fullmatch(os.path.basename(path)))
        for path in {".env", *self._stamps, *found}:
            file = Path(disk_path(capture.root, WorkspacePath(path)))
            if (now := stamp(file)) != self._stamps.get(path):
                self._stamps[path] = now
                content = read_or_empty(file, limit=_LARGEST_BYTES)
                is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
                KNOWN_VALUES.learn(content.decode("utf-16" if is_utf16 else "utf-8-sig", "replace"))
