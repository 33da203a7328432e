"""`fsck`, for several workspaces and the store that they share, and its `--repair`."""

from collections.abc import Sequence
from pathlib import Path

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.maintenance import FsckResult
from turnbackd.history.records import Repaired
from turnbackd.maintenance.collector import Collector
from turnbackd.maintenance.integrity import Inspected, Inspection, fault
from turnbackd.maintenance.references import holds_content
from turnbackd.maintenance.stored_workspace import StoredWorkspace, StoredWriter
from turnbackd.paths import ROOT, WorkspacePath, disk_path
from turnbackd.storage.collection import discard_damaged, is_sound, salvage
from turnbackd.storage.entries import Digest, File
from turnbackd.storage.objects import ObjectWriter
from turnbackd.watching.reading import HashOnly

_LISTED_FAULTS = 1000


def check_store(
    collector: Collector, directories: Sequence[Path]
) -> tuple[FsckResult, dict[Path, Inspected]]:
    database = collector.shared.store.database
    faults = [
        fault("store", f"{database.path} is damaged: {said}", None) for said in database.complaints()[:1]
    ]
    verdicts: dict[Digest, bool] = {}
    found = {}
    for directory in directories:
        try:
            with collector.open(directory) as stored:
                found[directory] = Inspection(stored, verdicts).run()
                faults += found[directory].faults
        except TurnbackError as error:
            if error.kind != ErrorKind.NEWER_FORMAT or len(directories) == 1:
                raise
            faults.append(fault("journal", error.message, None))
            faults[-1].hint = "\n".join(error.hints)
    result = FsckResult(
        ok=not faults,
        problems=faults[:_LISTED_FAULTS],
        problem_count=len(faults),
        workspaces=len(directories),
        records=sum(each.records for each in found.values()),
        objects=len(verdicts),
    )
    return result, found


def repair_store(collector: Collector, directories: Sequence[Path]) -> FsckResult:
    """The result's problems are those that are left."""
    shared, done = collector.shared, []
    if shared.store.database.complaints():
        salvage(shared.store, shared.disk)
        done.append("built the store's database anew from all that could be read")
    result, found = check_store(collector, directories)
    damaged = {name for each in found.values() for name in each.damaged_objects}
    for directory, inspected in found.items():
        if inspected.faults:
            with collector.open(directory) as stored:
                done += _repair(stored, inspected, damaged)
    if not result.ok:
        # This comes last, since a delta is sound again once its base has been stored again.
        discard_damaged(shared.store, damaged)
        result, _ = check_store(collector, directories)
    result.repaired = done
    return result


def _repair(stored: StoredWorkspace, inspected: Inspected, damaged: set[Digest]) -> list[str]:
    store, done = stored.shared.store, []
    if any(each.kind == "index" for each in inspected.faults):
        stored.rebuild_index(in_new_file=True)
        done.append(f"built the index of {stored.name} anew")
    if all(each.kind == "index" for each in inspected.faults):
        return done

    def files_to_read(writer: StoredWriter) -> list[tuple[WorkspacePath, Digest]]:
        # Past a damaged line, only a scan can tell what the disk holds.
        if writer.workspace:
            writer.workspace.capture.mark([ROOT])
        writer.checkpoint()
        if (tree := writer.tree()) is None:
            return []
        return [(path, known.entry.sha256) for path, known in tree.walk() if isinstance(known.entry, File)]

    objects, restored = ObjectWriter(store, past_the_cap=True), set()
    # With the manifest gone, which of its content is sound is not known yet.
    lost_manifest = any(each.kind == "object" and not each.paths for each in inspected.faults)
    for path, name in stored.write(files_to_read):
        if name not in restored and (name in damaged or (lost_manifest and not is_sound(store, name))):
            discard_damaged(store, {name})
            # Hash before storing: an unwatched file may have changed, and its new content must not be stored.
            if all(holds_content(disk_path(stored.name, path), name, sink) for sink in (HashOnly(), objects)):
                restored.add(name)
    objects.flush()
    damage = sorted({each.after_seq for each in stored.journal.damage.copy()})
    stored.write(
        lambda writer: writer.commit([Repaired(damage=damage, restored=len(restored))], writer.tree())
    )
    if restored:
        done.append(f"stored {len(restored):,} of the files of {stored.name} again")
    return [*done, f"took a new snapshot of {stored.name}"]
