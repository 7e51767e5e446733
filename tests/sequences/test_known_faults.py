"""Sequences that have once broken an invariant."""

import pytest

from sequences.draw import Sequence
from sequences.play import player

# Each with the steps that must be refused.
SEQUENCES = {
    "csi deployment generated-secret protect restore uninstall rebuild": [],
    "ebs deployment listed-secret protect restore reinstall recover-earlier-disks": [],
    "ebs deployment generated-secret protect move uninstall rebuild": [],
    "csi deployment listed-secret protect-golden reuse-name restore-golden": ["restore-golden"],
    "ebs deployment listed-secret protect-golden erase-namespace rebuild-golden nightly erase-namespace "
    "rebuild-golden write restore-golden": [],
    "csi deployment listed-secret protect-golden reinstall erase rebuild-golden": [],
    "csi deployment generated-secret protect reinstall add-disk recover-earlier-disks": ["recover-earlier-disks"],
    "csi statefulset listed-secret protect write restore add-disk write rollback": ["rollback"],
}


@pytest.mark.parametrize(("text", "refused"), SEQUENCES.items(), ids=list(SEQUENCES))
def test_it_keeps_every_invariant(lab, monkeypatch, text, refused):
    for name, value in lab.clouds.env.items():
        monkeypatch.setenv(name, value)
    sequences = [Sequence.parse(text)]

    with player(lab, sequences, jobs=1) as play:
        [outcome] = play(sequences)

    assert not outcome.broken, str(outcome)
    assert "skipped" not in dict(outcome.steps).values(), outcome.steps
    assert [name for name, fate in outcome.steps if fate == "refused"] == refused, str(outcome)
