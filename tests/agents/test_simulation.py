import pytest

from tests.support.simulation import Simulation


@pytest.mark.full
@pytest.mark.parametrize("seed", range(6))
def test_changes_go_to_their_prompt_and_no_undo_leaves_one_unnamed(each_watcher, seed):
    with each_watcher.watch().user.client() as client:
        simulation = Simulation(each_watcher, client, seed)
        simulation.run(400)
    credits = simulation.credits()
    assert credits.keys() == simulation.writers.keys()
    labels = [turn["label"] for turn in each_watcher.turns() if turn["kind"] == "agent"]
    assert len(labels) == len(set(labels)) and all(label.startswith("prompt ") for label in labels)
    assert {credits[path] for path in credits if path.startswith(("edit", "plain"))} == {"right"}
    # Only an unknown program in the foreground is ever credited with another's change.
    assert {path for path, verdict in credits.items() if verdict == "wrong"} <= simulation.beside_script
    assert simulation.left_unnamed() == []


@pytest.mark.full
@pytest.mark.parametrize("seed", range(2))
def test_a_save_that_leaves_evidence_is_the_users(sandbox, seed):
    with sandbox.watch().user.client() as client:
        simulation = Simulation(sandbox, client, seed, with_evidence=True)
        simulation.run(400)
    credits = simulation.credits()
    assert credits.keys() == simulation.writers.keys()
    assert {credits[path] for path in credits if path.startswith(("edit", "plain", "saved"))} == {"right"}
    assert {path for path, verdict in credits.items() if verdict == "wrong"} <= simulation.beside_script


@pytest.mark.full
@pytest.mark.linux("seccomp")
@pytest.mark.parametrize("seed", range(2))
def test_no_change_is_credited_wrongly_when_calls_are_observed(own_sandbox, seed):
    with own_sandbox.watch().user.client() as client:
        simulation = Simulation(own_sandbox, client, seed, is_observed=True)
        simulation.run(400)
    credits = simulation.credits()
    assert credits.keys() == simulation.writers.keys() and simulation.beside_script
    assert {path: verdict for path, verdict in credits.items() if verdict != "right"} == {}
