from contextlib import closing

import pytest

from turnback import TurnbackError
from turnbackd.history.records import CallBegan, TurnResumed
from turnbackd.storage.disk import Disk
from turnbackd.storage.ledger import Ledger
from turnbackd.storage.objects import ObjectStore


def test_a_record_that_cannot_be_encoded_fails_alone(tmp_path):
    bad = CallBegan(turn="T1", call="c", tool="t", kind="shell", manual=["half a pair \ud83d"])
    with (
        closing(ObjectStore(tmp_path / "db", Disk())) as store,
        closing(Ledger(tmp_path, Disk(), store, [])) as ledger,
    ):
        for write in (ledger.add, lambda record: ledger.commit([record])):
            with pytest.raises(TurnbackError, match="record cannot be written"):
                write(bad)
        ledger.add(TurnResumed(turn="T1"))
        ledger.flush()
        assert [logged.record for logged in ledger.journal.records()] == [TurnResumed(turn="T1")]
