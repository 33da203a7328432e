import pytest

from turnbackd.tasks.agents import PRESETS

CLOUDS = {"AWS_PROFILE": "work", "CLOUD_ML_REGION": "global", "GOOGLE_APPLICATION_CREDENTIALS": "/key"}


@pytest.mark.parametrize(
    ("switches", "passed"),
    [
        ({}, set()),
        ({"CLAUDE_CODE_USE_BEDROCK": "0"}, set()),
        ({"CLAUDE_CODE_USE_BEDROCK": "1"}, {"AWS_PROFILE"}),
        ({"CLAUDE_CODE_USE_VERTEX": "1"}, {"CLOUD_ML_REGION", "GOOGLE_APPLICATION_CREDENTIALS"}),
    ],
)
def test_claude_gets_the_variables_of_the_cloud_that_it_uses(switches, passed):
    assert PRESETS["claude"].environment(CLOUDS | switches).keys() & CLOUDS.keys() == passed
