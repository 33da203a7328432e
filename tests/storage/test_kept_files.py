"""Files that are kept whole: how they come in, are verified, read back, erased and expired."""

import errno
import os

import pytest

from tests.support.faults import QUICK_AND_FULL, sweep
from tests.support.rig import Rig
from tests.support.stores import files_holding, noise
from turnback import TurnbackError
from turnbackd.history.records import Forgotten
from turnbackd.storage.disk import Disk
from turnbackd.storage.kept_files import KeptFile, KeptFiles, KeptKind, KeptState, Way
from turnbackd.storage.objects import ObjectWriter
from turnbackd.storage.records import DECODERS, Record, record_type

MIB = 1024**2
LARGE, IMMUTABLE = KeptKind.LARGE, KeptKind.IMMUTABLE
CONTENT = noise("video", 5000)


class Saved(Record, kw_only=True):
    path: str
    file: KeptFile

    def kept_files(self):
        return [(self.path, self.file)]


@pytest.fixture
def rig(tmp_path):
    record_type("test.saved")(Saved)
    rig = Rig(tmp_path / "disk").start()
    yield rig
    rig.stop(cleanly=False)
    del DECODERS[Saved.TYPE]


def original(rig, name="video", content=CONTENT):
    (rig.top / name).write_bytes(content)
    return rig.top / name


def save(rig, source, kind=LARGE, **options):
    ledger = rig.workspace.ledger
    kept = ledger.objects.keep_file(str(source), kind, **options)
    ledger.commit([Saved(path=source.name, file=kept)])
    return kept


def names(rig):
    return sorted(path.suffix for path in rig.store.kept.folder.glob("*"))


@pytest.mark.parametrize("ways", [tuple(Way), [Way.LINK], [Way.COPY]], ids=["any", "link", "copy"])
def test_it_outlives_its_original_and_comes_back_as_a_file_of_its_own(rig, ways):
    source = original(rig)
    source.chmod(0o640)
    kept = save(rig, source, ways=ways)
    assert source.stat().st_mode & 0o777 == 0o640
    source.unlink()
    rig.maintenance.collect()

    rig.store.kept.write_out(kept, source, 0o755)

    assert (source.read_bytes(), source.stat().st_mode & 0o777) == (CONTENT, 0o755)
    source.write_text("edited")
    assert rig.store.kept.path(kept).read_bytes() == CONTENT
    assert rig.maintenance.fsck().ok


@pytest.mark.full
def test_a_clone_is_safe_from_a_write_in_place(cloning_folder):
    (video := cloning_folder / "video").write_bytes(CONTENT)
    files = KeptFiles(cloning_folder / "kept", Disk())
    kept = files.add(str(video), "0" * 64, LARGE, [Way.CLONE], lambda size: None)
    video.write_text("overwritten")
    files.write_out(kept, cloning_folder / "back", 0o644)
    assert (cloning_folder / "back").read_bytes() == CONTENT


def test_on_another_volume_it_is_copied_or_with_no_copy_allowed_refused(rig, monkeypatch):
    def refuse(source, destination):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    monkeypatch.setattr(rig.disk, "clone", refuse)
    monkeypatch.setattr(rig.disk, "link", refuse)
    with pytest.raises(TurnbackError, match="cross-device"):
        save(rig, original(rig), ways=[Way.CLONE, Way.LINK])
    assert rig.store.kept.path(save(rig, original(rig))).read_bytes() == CONTENT
    assert names(rig) == [".large"]


def test_a_link_that_was_overwritten_in_place_is_never_given_out_and_is_no_damage(rig):
    source = original(rig)
    os.utime(source, (1, 1))
    kept = save(rig, source, ways=[Way.LINK])
    source.write_bytes(CONTENT[::-1])

    with pytest.raises(TurnbackError, match="overwritten in place"):
        rig.store.kept.write_out(kept, rig.top / "back", 0o644)
    assert not (rig.top / "back").exists()
    assert rig.maintenance.fsck().ok


def test_what_is_no_plain_file_or_changes_while_it_is_copied_is_refused(rig, monkeypatch):
    source, create = original(rig), rig.disk.create
    (rig.top / "link").symlink_to(source)
    os.mkfifo(rig.top / "fifo")
    for name in ("link", "fifo", "project"):
        with pytest.raises(TurnbackError, match="no plain file"):
            save(rig, rig.top / name)

    monkeypatch.setattr(rig.disk, "create", lambda *given: (create(*given), source.write_text("other")))
    with pytest.raises(TurnbackError, match="changed meanwhile"):
        save(rig, source, ways=[Way.COPY])
    assert names(rig) == []


def test_an_immutable_file_is_kept_once_by_its_key_and_may_be_touched(rig):
    kept = save(rig, pack := original(rig, "pack"), IMMUTABLE, key="pack-1")
    os.utime(pack, (1, 1))  # git does that to a pack in which it finds an object.
    assert save(rig, original(rig, "in a clone"), IMMUTABLE, key="pack-1") == kept
    assert (rig.store.kept.state(kept), names(rig)) == (KeptState.INTACT, [".immutable"])


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 10)], ids=["lost", "cut short"])
def test_fsck_names_a_damaged_one_and_keeping_it_again_mends_it(rig, harm):
    pack = original(rig, "pack")
    harm(rig.store.kept.path(save(rig, pack, IMMUTABLE, key="pack-1", ways=[Way.COPY])))
    assert [(each.kind, each.paths) for each in rig.maintenance.fsck(repair=True).problems] == [
        ("object", ["pack"])
    ]

    save(rig, pack, IMMUTABLE, key="pack-1")

    assert rig.maintenance.fsck().ok


def test_it_goes_with_its_record_but_not_from_under_its_writer(rig):
    old = save(rig, source := original(rig))
    rig.pass_days(40)
    writer = ObjectWriter(rig.store)
    unnamed = writer.keep_file(str(source), LARGE)

    rig.maintenance.collect()
    assert [rig.store.kept.has(each.name) for each in (old, unnamed)] == [False, True]

    writer.release()
    rig.maintenance.collect()
    assert (names(rig), source.read_bytes()) == ([], CONTENT)


@pytest.mark.parametrize("wanted", [Forgotten(path="video"), Forgotten()], ids=str)
def test_forget_erases_it(rig, wanted):
    save(rig, original(rig))
    assert rig.maintenance.forget(rig.workspace.directory, wanted).versions == 1
    assert files_holding(rig.locations.state_dir, CONTENT) == []
    assert rig.maintenance.fsck().ok


def test_a_link_counts_once_its_original_is_gone_and_must_fit_before_that(rig):
    limit, source = rig.maintenance.size_limit, original(rig, content=bytes(4 * MIB))
    for _ in range(2):
        save(rig, source, ways=[Way.LINK])
    assert limit.used() < MIB
    source.unlink()
    assert 4 * MIB < limit.used() < 5 * MIB

    rig.locations.config_file.write_text('[retention]\nmax_size = "8MiB"\n')
    assert limit.shortage() is None
    with pytest.raises(TurnbackError, match="reached its cap"):
        save(rig, original(rig, content=bytes(4 * MIB)), ways=[Way.LINK])


def test_large_files_go_first_when_room_is_short_and_only_as_many_as_it_takes(rig):
    for day in range(8):
        rig.turn({"a": str(day)})
        rig.pass_days(1)
    pack = save(rig, original(rig, "pack", bytes(3 * MIB)), IMMUTABLE, ways=[Way.COPY])
    older = save(rig, original(rig, "older", bytes(3 * MIB)), ways=[Way.COPY])
    rig.pass_days(0.1)
    newer = save(rig, original(rig, "newer", bytes(3 * MIB)), ways=[Way.COPY])
    rig.locations.config_file.write_text('[retention]\nmax_size = "11MiB"\n')
    rig.pass_days(3)

    assert rig.maintenance.collect().turns == 0

    states = [rig.store.kept.state(each) for each in (pack, older, newer)]
    assert states == [KeptState.INTACT, KeptState.DROPPED, KeptState.INTACT]
    with pytest.raises(TurnbackError, match="dropped to make room"):
        rig.store.kept.path(older)
    assert rig.maintenance.fsck().ok
    rig.pass_days(40)
    rig.maintenance.collect()
    assert names(rig) == []


def swept(rig, fault, action, check):
    rig.stop()
    rig.save_as(saved := rig.top.with_name("saved"))

    def trial(number):
        rig.reset_to(saved)
        struck, acknowledged = rig.under_fault(fault, number, action)
        assert rig.maintenance.fsck().problems == []
        records = [logged.record for logged in rig.workspace.ledger.journal.records()]
        check([record.file for record in records if isinstance(record, Saved)], acknowledged)
        return struck

    return sweep(trial)


@pytest.mark.parametrize("fault", QUICK_AND_FULL)
@pytest.mark.parametrize("ways", [tuple(Way), [Way.COPY]], ids=["any", "copy"])
def test_keeping_survives_a_fault_at_every_operation(rig, fault, ways):
    source = original(rig)

    def check(named, acknowledged):
        assert named or not acknowledged
        rig.maintenance.collect()
        assert [rig.store.kept.path(kept).read_bytes() for kept in named] == [CONTENT] * len(named)
        assert (names(rig), source.read_bytes()) == ([".immutable"] * len(named), CONTENT)

    assert swept(rig, fault, lambda: save(rig, source, IMMUTABLE, ways=ways), check) >= 8


@pytest.mark.full
@pytest.mark.parametrize("fault", ["ENOSPC", "cut", "cut-keeping-names"])
def test_dropping_and_forgetting_survive_a_fault_at_every_operation(rig, fault):
    save(rig, original(rig, "dropped", noise(1)), ways=[Way.COPY])
    save(rig, original(rig), IMMUTABLE, ways=[Way.COPY])

    def action():
        rig.store.kept.drop_large([path.stem for path in rig.store.kept.folder.iterdir()], 1)
        rig.maintenance.forget(rig.workspace.directory, Forgotten(path="video"))

    def check(named, acknowledged):
        assert rig.store.kept.state(named[0]) in (KeptState.DROPPED, KeptState.INTACT)
        assert not acknowledged or files_holding(rig.locations.state_dir, CONTENT) == []

    assert swept(rig, fault, action, check) >= 20
