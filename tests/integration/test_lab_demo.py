"""`make demo` and `make demo-reset`."""

import pytest

from lab import LabError, demo, demo_reset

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


def test_the_demo_of_reset_ends_on_the_golden_state(lab, capsys):
    with lab.scope():
        demo_reset.show(lab)
    before, _, after = capsys.readouterr().out.partition("5. Afterwards.")
    assert "the audience's orders" in before
    assert (after.count("the audience's orders"), after.count(" yes")) == (0, 5)
