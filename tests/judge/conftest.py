import pytest

from tests.support.hooked import HookedAgent
from tests.support.judge import KEY, MockJudge
from tests.support.sandbox import Sandbox, User


@pytest.fixture(scope="session")
def judge_server():
    server = MockJudge()
    yield server
    server.close()


@pytest.fixture
def judge(judge_server):
    judge_server.reset()
    return judge_server


@pytest.fixture(scope="session")
def judge_user(tmp_path_factory):
    """Each test writes its settings. The daemon does not have the key: only its callers do."""
    user = User(tmp_path_factory.mktemp("judged"))
    yield user
    user.stop()


@pytest.fixture
def box(judge_user, judge, tmp_path):
    judge_user.configure(judge.config())
    judge_user.start()
    logged, box = len(judge_user.log()), Sandbox(judge_user, tmp_path)
    box.env["JUDGE_KEY"] = KEY
    yield box
    log = judge_user.log()[logged:]
    assert "Traceback" not in log and KEY not in log, log


@pytest.fixture
def agent(box):
    with HookedAgent(box) as agent:
        yield agent
