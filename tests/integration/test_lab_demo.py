"""`make demo`."""

import pytest

from lab import LabError, demo

pytestmark = pytest.mark.core(order=19)


def test_the_demo_rescues_every_replica(lab, capsys):
    with lab.scope():
        demo.show(lab)
    before, _, after = capsys.readouterr().out.partition("4. Afterwards.")
    assert before.partition("3. The rescue.")[0].count("Terminating") == 3
    assert (after.count("Retain"), after.count("Terminating"), after.count(" yes")) == (3, 0, 12)
    assert all(f"orders of replica {index}" in after for index in range(3))


def test_the_demo_fails_when_nothing_is_repaired(lab, monkeypatch, capsys):
    monkeypatch.setattr(lab, "playbook", lambda *_arguments, **_options: lab.tasks([]))
    with lab.scope(), pytest.raises(LabError, match="not rescued"):
        demo.show(lab)
    assert capsys.readouterr().out.count(" NO") == 3
