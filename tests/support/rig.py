"""A real workspace and store in this process, with no threads, so that a test decides when things happen."""

import os
import shutil
import subprocess
from contextlib import nullcontext, suppress

import msgspec

from tests.support.faults import CUTS, FaultyDisk, PowerCut
from tests.support.trees import read_tree
from turnback.paths import Locations
from turnback.protocol.errors import TurnbackError
from turnback.protocol.undo import PlanParams
from turnbackd.history.open_turns import SessionKey
from turnbackd.maintenance.jobs import Maintenance
from turnbackd.maintenance.stored_workspace import StoredWorkspace, StoredWriter, open_unwatched
from turnbackd.recording.sessions import Sender
from turnbackd.recording.shared import Shared
from turnbackd.shell.effects import effects_of
from turnbackd.storage.disk import Disk
from turnbackd.storage.objects import ObjectStore
from turnbackd.workspace.writer import WorkspaceWriter


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0
        self.wrong_by = 0

    def __call__(self):
        return self.now + self.wrong_by

    def uptime(self):
        return self.now


class Rig:
    def __init__(self, top, config="", root=None):
        self.top = top.resolve()
        self.root = root or self.top / "project"
        self.locations = Locations.under(self.top / "turnback")
        self.clock = Clock()
        self.workspace = None
        self.root.mkdir(parents=True, exist_ok=True)
        self.locations.create_state_dir()
        self.locations.config_file.write_text(config)

    def start(self, disk=None):
        self.disk = disk or Disk()
        self.store = ObjectStore(self.locations.objects_file, self.disk)
        home = self.top / "home"
        self.shared = Shared(
            self.locations, home, home / ".config", self.disk, self.store, self.clock, self.clock.uptime
        )
        self.workspace = workspace = WorkspaceWriter(
            str(self.root), "/", self.locations.workspaces_dir / "project", self.shared
        )
        self.maintenance = Maintenance(self.shared, self._open, remove_if_gone=lambda root: None)
        workspace.resume()
        if not workspace.capture.has_tree:
            workspace.adopt_first_snapshot(
                workspace.capture.take_first_snapshot(workspace.ledger.objects, id)
            )
        return self

    def _open(self, directory):
        workspace = self.workspace
        if directory == workspace.directory:
            return nullcontext(
                StoredWorkspace(
                    workspace.root, StoredWriter(workspace.root, workspace.ledger, self.shared, workspace)
                )
            )
        return open_unwatched(None, directory, self.shared)

    def stop(self, *, cleanly=True):
        if self.workspace:
            if cleanly:
                self.workspace.finish(for_good=False)
            self.workspace.close()
            self.store.close()
        self.workspace = None

    def checkpoint(self):
        """Returns the `outside` turn that it closed."""
        _, turn = self.workspace.recorder.mark_boundary()
        self.workspace.ledger.flush()
        return turn

    def turn(self, files):
        """One `outside` turn. `files` maps names to text, bytes, or None to delete."""
        for name, content in files.items():
            if content is None:
                (self.root / name).unlink()
            else:
                (self.root / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self.checkpoint()

    def bash(self, script):
        """Runs in the root, with the rig's own home."""
        (home := self.top / "home").mkdir(exist_ok=True)
        git = {f"GIT_{who}_{what}": "a@b.c" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "GIT_CONFIG_NOSYSTEM": "1", **git}
        subprocess.run(["bash", "-c", script], cwd=self.root, env=env, capture_output=True)
        if self.workspace and isinstance(self.disk, FaultyDisk):
            self.disk.settle(self.root)

    def command(self, announced, runs=None):
        """One agent's turn with one shell call. Returns what could not be saved before it."""
        workspace, sender = self.workspace, Sender(SessionKey("test", "s"))
        workspace.sessions.begin_turn(sender, "work")
        effects = effects_of(announced, workspace.root, workspace.auditing.places)
        _, call = workspace.calls.begin(sender, "c", "sh", "shell", (), announced, None, effects)
        losses = workspace.recorder.holds.of(call.seq).losses
        self.bash(runs or announced)
        workspace.calls.end(sender.key, "c", "ok")
        workspace.sessions.end_turn(sender.key, "done")
        workspace.ledger.settle()
        return losses

    def pass_days(self, days):
        self.clock.now += days * 86_400

    def undo(self, *turns):
        report = self.take_back(lambda selector: selector.undo(turns))
        assert not report.stops
        return report

    def turn_ids(self):
        """Oldest first."""
        with self.workspace.reading() as timeline:
            return [turn.id for turn in timeline.history.turns()][::-1]

    def take_back(self, choose, **params):
        params = msgspec.convert({"workspace": str(self.root), **params}, PlanParams)
        return self.workspace.undoing.run(choose, params)

    def under_fault(self, fault, number, action, skip_sync=lambda path: False, prepare=lambda: None):
        """Starts, runs `action` with the fault armed, and after a power cut starts again.

        Returns whether the fault struck, and whether `action` was acknowledged. When there are fewer
        operations than `number`, a cut comes just after the acknowledgement.
        """
        disk = FaultyDisk(self.top, skip_sync)
        self.start(disk)
        prepare()
        disk.settle()
        disk.arm(fault, number)
        acknowledged = False
        try:
            with suppress(PowerCut, TurnbackError):
                action()
                acknowledged = True
            if fault in CUTS:
                self.stop(cleanly=False)
                disk.lose_power(fault)
                self.start()
            disk.disarm()
        finally:
            disk.close()
        return disk.has_struck, acknowledged

    def undo_under_fault(self, fault, number, undone):
        """Like `under_fault`, for an undo of T1 that must leave the tree `undone` or as it is."""
        changed = read_tree(self.root)
        struck, acknowledged = self.under_fault(fault, number, lambda: self.undo("T1"))
        now = read_tree(self.root)
        assert now in (undone, changed), "the workspace is neither wholly before nor wholly after"
        assert now == undone or not acknowledged, "an acknowledged undo is gone"
        assert self.checkpoint() is None, "the journal does not say what the disk holds"
        return struck, acknowledged

    def save_as(self, copy):
        shutil.copytree(self.top, copy, symlinks=True)

    def reset_to(self, copy):
        self.stop(cleanly=False)
        shutil.rmtree(self.top)
        shutil.copytree(copy, self.top, symlinks=True)
