"""Collections beside writers, and kills in the midst of both. `scripts/bench kills` does 200 of those."""

import pytest

from tests.support.load import Load
from tests.support.sandbox import wait_for

LONG = [pytest.mark.full, pytest.mark.timeout(600)]


@pytest.mark.full
@pytest.mark.parametrize("collections", [3, pytest.param(25, marks=LONG)])
def test_collecting_beside_two_writers_that_share_content_loses_nothing(own_sandbox, tmp_path, collections):
    load = Load(own_sandbox.user, tmp_path, seed=1)

    def has_done_enough():
        return min(load.done["collections"], load.done["checkpoints"]) >= collections

    load.run(lambda has_failed: wait_for(lambda: has_failed() or has_done_enough(), patience_s=400))

    load.verify()
    assert has_done_enough()


@pytest.mark.full
@pytest.mark.parametrize("kills", [2, pytest.param(9, marks=LONG)])
def test_a_kill_under_load_loses_nothing_that_was_acknowledged(own_sandbox, tmp_path, kills):
    load = Load(own_sandbox.user, tmp_path, seed=kills)
    for number in range(kills):
        load.kill_at_a_seeded_moment(within_s=3 if number % 3 == 2 else 0.6)
    assert load.done["restores"]
