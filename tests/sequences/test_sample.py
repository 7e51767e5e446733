"""A sample of the seeds that `python -m sequences` plays, and controls that show that its invariants can break."""

import re
from dataclasses import replace

import pytest

from lab.environment import ROOT
from sequences import world
from sequences.draw import Sequence, of_seed
from sequences.play import player
from sequences.steps import STEPS

pytestmark = pytest.mark.core(order=23)

SEEDS = (4, 6, 8, 15, 26)


@pytest.fixture
def play(lab, monkeypatch):
    for name, value in lab.clouds.env.items():
        monkeypatch.setenv(name, value)

    def outcomes(sequences):
        with player(lab, sequences, jobs=len(sequences)) as play_all:
            return sorted(play_all(sequences), key=lambda outcome: sequences.index(outcome.sequence))

    return outcomes


def test_the_application_comes_back_whole(play):
    failed = [outcome for outcome in play([of_seed(seed) for seed in SEEDS]) if outcome.broken]

    assert not failed, "\n\n".join(map(str, failed))


def test_and_so_do_an_operators_and_helms(play):
    steps = "protect-golden write change-password teardown-namespace rebuild write restore-golden"
    more = "protect delete-namespace recover-namespace"
    texts = [f"csi operated-database listed-secret {steps} {more}", f"csi helm-release listed-secret {steps} {more}"]

    outcomes = play(list(map(Sequence.parse, texts)))

    assert [{fate for _, fate in each.steps} for each in outcomes] == [{"done"}] * 2, "\n\n".join(map(str, outcomes))


def test_and_so_do_files_that_are_copied(play):
    steps = "protect-golden write change-password restore-golden rollback teardown-namespace rebuild-golden"
    [outcome] = play([Sequence.parse(f"hostpath statefulset-with-wal listed-secret {steps}")])

    assert {fate for _, fate in outcome.steps} == {"done"}, str(outcome)


def test_and_so_does_a_reset(play):
    steps = "protect-golden write change-password add-disk reset undo-reset teardown-namespace reset-and-erase"
    texts = [f"{storage} listed-secret {steps}" for storage in ("csi helm-release", "hostpath statefulset")]
    # The golden folder ends up under another PV's name.
    moved = "protect-golden reinstall protect write recover-earlier-disks delete-namespace reset"
    texts.append(f"hostpath statefulset generated-secret {moved}")

    outcomes = play(list(map(Sequence.parse, texts)))

    assert [{fate for _, fate in each.steps} for each in outcomes] == [{"done"}] * 3, "\n\n".join(map(str, outcomes))


def test_faulty_playbooks_are_caught(lab, play, monkeypatch):
    run_chain = world.run_chain

    def faulty(role, kubeconfig, **options):
        if role == "restore":  # It does nothing, and exits 0.
            return {"succeeded": True, "actions": [], "notes": []}
        result = run_chain(role, kubeconfig, **options)
        if "keep_last" in options:  # Retention takes every saved Secret.
            lab.api.request("DELETE", lab.api.path("secret", None, options["journal_namespace"]))
        return result

    monkeypatch.setattr(world, "run_chain", faulty)
    texts = ["protect write restore", "nightly change-password"]

    outcomes = play([Sequence.parse(f"csi deployment listed-secret {text}") for text in texts])

    assert [outcome.broken for outcome in outcomes] == ["data", "secret"], "\n\n".join(map(str, outcomes))


def test_the_first_seeds_differ_and_take_nearly_every_step():
    sequences = [of_seed(seed) for seed in range(100)]

    assert len(set(map(str, sequences))) > 95
    assert len(STEPS.keys() - {name for each in sequences for name in each.expected_steps()}) <= 3
    assert [str(Sequence.parse(str(each))) for each in sequences] == list(map(str, sequences))


def test_each_step_is_chosen_from_the_state_that_the_last_one_has_left():
    sequence = of_seed(0)
    states = [sequence.first_state()]
    steps = sequence.choose(lambda: states[-1])
    next(steps)

    states.append(replace(states[0], phase="stuck"))

    assert next(steps).name == "unstick"


def test_every_playbook_has_a_step():
    wordings = " ".join(step.act.__doc__ for step in STEPS.values() if step.is_playbook)
    playbooks = {path.stem for path in (ROOT / "playbooks").glob("[!_]*.yml")}

    assert playbooks - set(re.findall(r"\w+", wordings)) == set()
